"""Versions of the software that makes a run, and of the files that it leaves."""

import importlib.metadata
import platform
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import batch_rl
from batch_rl._errors import BatchRLError

_PACKAGES = ("tensorflow", "keras", "numpy", "ale-py", "gymnasium", "gin-config", "dopamine-rl")


def software() -> dict[str, str]:
    found = {
        package: distribution.version
        for package in _PACKAGES
        for distribution in importlib.metadata.distributions(name=package)
    }
    return {
        "batch_rl": batch_rl.__version__,
        "python": platform.python_version(),
        "platform": platform.platform(),
        **found,
    }


def check_format(record: Mapping[str, Any], newest_known: int, path: Path) -> None:
    if record["format_version"] > newest_known:
        raise BatchRLError(
            f"{path} has format version {record['format_version']}, and this batch_rl reads up "
            f"to {newest_known}. Upgrade batch_rl."
        )
