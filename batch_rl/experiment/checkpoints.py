"""Checkpoints: one `.npz` file each, written atomically and read without pickle."""

import dataclasses
import json
import re
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from batch_rl import _files
from batch_rl._errors import BatchRLError

FORMAT_VERSION = 1
_FILE_NAME = re.compile(r"ckpt_\d{10}\.npz")
_METADATA = "metadata.json"


@dataclasses.dataclass
class Position:
    """Where a run stands, with the running totals from which its iteration's line is made."""

    updates: int = 0
    iteration: int = 0
    iteration_updates: int = 0
    iteration_seconds: float = 0.0
    metric_sums: dict[str, float] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    state: dict[str, np.ndarray]
    position: Position
    policy: dict[str, Any]  # With the state, all that acting needs.
    demo: bool


def paths(folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted(path for path in folder.glob("*.npz") if _FILE_NAME.fullmatch(path.name))


def path_at(folder: Path, updates: int) -> Path:
    return folder / f"ckpt_{updates:010d}.npz"


def save(folder: Path, checkpoint: Checkpoint) -> None:
    metadata = {
        "format_version": FORMAT_VERSION,
        "position": dataclasses.asdict(checkpoint.position),
        "policy": checkpoint.policy,
        "demo": checkpoint.demo,
    }
    members: dict[str, Any] = {_METADATA: json.dumps(metadata).encode(), **checkpoint.state}
    folder.mkdir(exist_ok=True)
    with _files.atomic_write(path_at(folder, checkpoint.position.updates)) as file:
        np.savez(file, allow_pickle=False, **members)


def prune(folder: Path, keep: int, spared_updates: Iterable[int]) -> None:
    """Removes all but the newest `keep` and the spared."""
    old = set(paths(folder)[:-keep]) - {path_at(folder, updates) for updates in spared_updates}
    left_by_kills = folder.glob(".ckpt_*.partial")
    for path in [*old, *left_by_kills]:
        path.unlink()


def load(path: Path) -> Checkpoint:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            state = dict(archive)
        metadata = json.loads(state.pop(_METADATA).item())
        _files.check_format(metadata, FORMAT_VERSION, path)
        position = Position(**metadata["position"])
        return Checkpoint(state, position, metadata["policy"], metadata["demo"])
    except (zipfile.BadZipFile, EOFError, KeyError, ValueError) as error:
        has_earlier = path in paths(path.parent)[1:]
        advice = "Move it and any newer away, to go back." if has_earlier else "None is older."
        raise BatchRLError(f"The checkpoint {path} is damaged ({error}). {advice}") from error
