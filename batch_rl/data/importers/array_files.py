"""The arrays of a `.npz` or HDF5 file, with a row for each step."""

import contextlib
import dataclasses
import functools
import json
import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from batch_rl.data.importers import files, layouts
from batch_rl.data.importers.logs import Log, Reading
from batch_rl.data.importers.streams import Stream
from batch_rl.data.shards.npy_stream import NpyStream
from batch_rl.data.table_layout import TableLayout
from batch_rl.util.errors import BatchRLError

SUFFIXES = (".npz", ".h5", ".hdf5")
RECORDING = "batch_rl_recording"  # An attribute of an HDF5 file that `collect` wrote.
_CHUNK_BYTES = 1 << 22


def read(path: Path, reading: Reading) -> Log:
    if path.suffix.lower() != ".npz":
        return _read_hdf5(path, reading)
    with files.reporting_damage(), zipfile.ZipFile(path) as file:
        members = [name for name in file.namelist() if name.endswith(".npy")]
        arrays: dict[str, Any] = {n.removesuffix(".npy"): _of_npz(path, file, n) for n in members}
        if layouts.of(arrays, "").name == "imitation":  # It has one `terminal` for each episode.
            stops = np.append(
                arrays["indices"].whole() if arrays["indices"].num_bytes else [],
                arrays["acts"].shape[0],
            )
            arrays |= _ends(stops.astype(int), arrays.pop("terminal").whole(), "terminal")
    return Log.of(arrays, "NumPy", reading)


def recording(path: Path) -> dict[str, Any]:
    """How `collect` made the file. It is empty for any other."""
    with (
        contextlib.suppress(KeyError, OSError, TypeError, ValueError),
        h5py.File(path, "r", locking=False) as file,
    ):
        return dict(json.loads(file.attrs[RECORDING]))
    return {}


def _read_hdf5(path: Path, reading: Reading) -> Log:
    with _open_hdf5(path) as file:
        if "num_episodes" in file and "columns" in file:
            return Log.of(_of_d3rlpy(path, file), "d3rlpy", reading)
        names: list[str] = []
        file.visit_links(names.append)
        names = [name for name in names if isinstance(file.get(name), h5py.Dataset)]
        arrays: dict[str, Any] = {name: _of_hdf5(path, file, [name]) for name in names}
        if layouts.of(arrays, "").name == "tianshou":
            arrays = {name: each for name, each in arrays.items() if name[0] != "_" or "/" in name}
            arrays |= _rings_of_tianshou(file)
        table = file.attrs.get("batch_rl_table")
        layout = TableLayout.from_json(json.loads(table)) if table else None
        bounds = file.attrs.get("batch_rl_bounds")
    log = dataclasses.replace(Log.of(arrays, "D4RL", reading), recording=recording(path))
    if table is None:  # `import` did not write it.
        return log
    stated = None if bounds is None else (bounds[0], bounds[1])
    return dataclasses.replace(log, table=layout, bounds=stated, may_have_resets=False)


def _ends(stops: np.ndarray, terminated: Any, name: str) -> dict[str, np.ndarray]:
    """Flags for each step, from where each episode stops and whether it terminated."""
    is_last = np.isin(np.arange(1, stops[-1] + 1), stops)
    terminals = is_last.copy()
    terminals[is_last] = terminated
    return {name: terminals, "dones": is_last}


def _rings_of_tianshou(file: h5py.File) -> dict[str, np.ndarray]:
    """A buffer is one ring, or one for each environment. Its oldest row follows its newest."""
    rows = np.arange(len(file["_meta/act"]))
    starts = file["_offset"][()] if "_offset" in file else np.zeros(1, int)
    sizes = file["_lengths"][()] if "_lengths" in file else np.array([file.attrs["_size"]])
    return {
        "is_step": rows < (starts + sizes)[np.searchsorted(starts, rows, side="right") - 1],
        "episode_starts": np.isin(rows, [*starts, *(file["last_index"][()] + 1)]),
    }


def _of_npz(path: Path, file: zipfile.ZipFile, member: str) -> Stream:
    with file.open(member) as opened:
        header = NpyStream(opened)
    if not header.dtype.hasobject and header.num_bytes > file.getinfo(member).file_size:
        raise ValueError(f"{member} is too small for its shape, {header.shape}")
    return Stream(tuple(header.shape), header.dtype, functools.partial(_npz_chunks, path, member))


def _npz_chunks(path: Path, member: str) -> Iterator[np.ndarray]:
    with files.reporting_damage(), zipfile.ZipFile(path) as file, file.open(member) as opened:
        stream = NpyStream(opened)
        if stream.dtype.hasobject:  # Loading them would run code.
            raise ValueError(f"{member} holds Python objects, not numbers or text")
        if stream.is_fortran_order:
            yield stream.read(stream.shape[0]).ravel().reshape(stream.shape, order="F")
        else:
            yield from stream.chunks(0, stream.shape[0])
        stream.read_to_end()


@contextlib.contextmanager
def _open_hdf5(source: Path) -> Iterator[h5py.File]:
    with files.reporting_damage(), h5py.File(source, "r", locking=False) as file:
        yield file


def _of_hdf5(source: Path, file: h5py.File, names: list[str]) -> Stream:
    """The named arrays, end to end."""
    first = file[names[0]]
    shape = tuple(first.shape or ())
    if len(names) > 1:
        shape = (sum(len(file[name]) for name in names), *shape[1:])
    rows_per_chunk = max(1, _CHUNK_BYTES // max(1, math.prod(shape[1:]) * first.dtype.itemsize))

    def chunks() -> Iterator[np.ndarray]:
        with _open_hdf5(source) as reopened:
            for array in (reopened[name] for name in names):
                for start in range(0, len(array), rows_per_chunk):
                    yield array[start : start + rows_per_chunk]

    return Stream(shape, first.dtype, chunks)


def _of_d3rlpy(source: Path, file: h5py.File) -> dict[str, Any]:
    """`ReplayBuffer.dump` writes observations_0, actions_0 and so on, for each episode."""
    if "observations_0_0" in file:
        raise BatchRLError("Its observations are tuples. Join each into one vector.")
    names, lengths = ("observations", "actions", "rewards"), []
    for episode in range(int(file["num_episodes"][()])):
        missing = [n for n in (*names, "terminated") if f"{n}_{episode}" not in file]
        if missing:
            raise BatchRLError(f"It lacks {missing[0]}_{episode}.")
        shapes = [file[f"{name}_{episode}"].shape for name in names]
        if not all(shapes) or len({shape[0] for shape in shapes}) > 1 or not shapes[0][0]:
            raise BatchRLError(f"The arrays of episode {episode} differ in length, or are empty.")
        lengths.append(shapes[0][0])
    if not lengths:
        raise BatchRLError("It has no episode.")

    episodes = range(len(lengths))
    arrays = {name: _of_hdf5(source, file, [f"{name}_{i}" for i in episodes]) for name in names}
    terminated = [file[f"terminated_{i}"][()] for i in episodes]
    return arrays | _ends(np.cumsum(lengths), terminated, "terminals")
