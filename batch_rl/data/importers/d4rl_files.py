"""An HDF5 file in D4RL's layout."""

from pathlib import Path
from typing import IO

import h5py

from batch_rl.data.importers import array_files, table
from batch_rl.data.importers.table import Table
from batch_rl.util.errors import BatchRLError

SUFFIXES = (".hdf5", ".h5")
_REQUIRED = ("observations", "actions", "rewards", "terminals")
_NAMES = {name: name for name in (*_REQUIRED, "timeouts", "next_observations")} | {
    "log_probabilities": "infos/action_log_probs"
}


def read(path: Path, time_limit: int | None) -> Table:
    with array_files.reporting_damage(), h5py.File(path, "r", locking=False) as file:
        names = _names_in(file)
        table.refuse_beyond_memory(sum(file[name].nbytes for name in names.values()))
        raw = {name: file[name][()] for name in names.values()}
    return Table.of(table.checked(raw, names), "D4RL", time_limit)


def checked_sizes(stream: IO[bytes]) -> tuple[int, int]:
    """Checks every array that `read` uses, and gives the sizes of an observation and an action."""
    with array_files.reporting_damage(), h5py.File(stream, "r") as file:
        names = _names_in(file)
        raw = {name: file[name][()] for name in names.values()}
    columns = table.checked(raw, names)
    return columns["observations"][0].size, columns["actions"][0].size


def _names_in(file: h5py.File) -> dict[str, str]:
    names = {k: name for k, name in _NAMES.items() if isinstance(file.get(name), h5py.Dataset)}
    if missing := [name for name in _REQUIRED if name not in names]:
        held = ", ".join(list(file)[:12])[:200] or "none"
        raise BatchRLError(f"It needs an array named {missing[0]}. Its names: {held}.")
    return names
