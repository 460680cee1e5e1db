"""What other processes can see of a run that has not finished, and of a sweep's jobs."""

import contextlib
import json
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import pydantic

from batch_rl.util import safe_files

FORMAT_VERSION = 1
_OF_A_RUN, _OF_A_SWEEP = "progress.json", "jobs.json"


class Progress(pydantic.BaseModel):
    """Nothing depends on it, so a damaged one counts as absent."""

    format_version: int = FORMAT_VERSION
    fraction: float | None = None  # Of all its training.
    expected_end: float | None = None  # In seconds since the epoch.
    failure: str | None = None
    has_diverged: bool = False

    @classmethod
    def read(cls, folder: Path) -> "Progress":
        with contextlib.suppress(OSError, pydantic.ValidationError):
            return cls.model_validate_json((folder / _OF_A_RUN).read_bytes())
        return cls()

    def write(self, folder: Path) -> None:
        with contextlib.suppress(OSError):  # A full disk is reported by what matters more.
            safe_files.write_text(folder / _OF_A_RUN, self.model_dump_json())


class Pace:
    """Forecasts a run's end from all the time since this start, evaluations included."""

    def __init__(self, first_step: int, last_step: int) -> None:
        self._first, self._last, self._began = first_step, last_step, time.time()

    def at(self, step: int) -> Progress:
        now, done = time.time(), step - self._first
        end = now + (now - self._began) * (self._last - step) / done if done > 0 else None
        return Progress(fraction=min(1, step / self._last), expected_end=end)


def clear(folder: Path) -> None:
    (folder / _OF_A_RUN).unlink(missing_ok=True)


def note_failure(folder: Path, reason: str, has_diverged: bool = False) -> None:
    fraction = Progress.read(folder).fraction
    Progress(fraction=fraction, failure=reason, has_diverged=has_diverged).write(folder)


def note_jobs(folder: Path, iterations: Mapping[str, int], others: Sequence[str] = ()) -> None:
    """Adds to a sweep's list of its jobs, since those that have not started have no folder.

    Of `others`, only the names are known.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with safe_files.lock(folder / f".{_OF_A_SWEEP}.lock", wait=True):
        planned = dict.fromkeys(others, 0) | jobs(folder) | dict(iterations)
        listed = {"format_version": FORMAT_VERSION, "iterations": planned}
        safe_files.write_text(folder / _OF_A_SWEEP, json.dumps(listed, indent=0))


def jobs(folder: Path) -> dict[str, int]:
    """The planned iterations of each job, by its folder within a sweep's."""
    with contextlib.suppress(KeyError, OSError, RecursionError, TypeError, ValueError):
        listed = json.loads((folder / _OF_A_SWEEP).read_bytes())["iterations"]
        return pydantic.TypeAdapter(dict[str, int]).validate_python(listed)
    return {}
