"""What the readers of all formats need: errors that name their place, and an order of files."""

import contextlib
import csv
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from batch_rl.util.errors import BatchRLError

_SIGNS_OF_DAMAGE = (
    EOFError, OSError, RuntimeError, ValueError, csv.Error, zipfile.BadZipFile, zlib.error,
)  # fmt: skip


@contextlib.contextmanager
def naming(place: object) -> Iterator[None]:
    try:
        yield
    except BatchRLError as error:
        raise BatchRLError(f"{place}: {error.message}") from error


@contextlib.contextmanager
def reporting_damage() -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise BatchRLError("It is not UTF-8 text. Save it as that.") from None
    except _SIGNS_OF_DAMAGE as error:
        raise BatchRLError(f"It cannot be read: {str(error).rstrip('.')[:200]}.") from error


def in_counting_order(path: Path | str) -> str:
    """A sort key that puts part_2 before part_10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), str(path))
