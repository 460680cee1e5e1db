"""Episodes that lie end to end in the arrays of a `.npz` or HDF5 file. Frames are streamed."""

import contextlib
import math
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

import h5py
import numpy as np

from batch_rl.data.shards import shard_files
from batch_rl.data.shards.npy_stream import NpyStream, RowQueue
from batch_rl.data.writing import preprocessing
from batch_rl.util.errors import BatchRLError

SUFFIXES = (".npz", ".h5", ".hdf5")
_OBSERVATIONS = ("observations", "obs", "frames")
_GAME_OVERS = ("terminals", "terminations", "terminated", "dones")
_CUTS = ("timeouts", "truncations", "truncated")
_KNOWN = {*_OBSERVATIONS, "actions", "rewards", *_GAME_OVERS, *_CUTS}
_MOST_STEPS = 100_000_000
_MOST_OBSERVATION_BYTES = 32 * shard_files.MOST_PIXELS
_CHUNK_BYTES = 1 << 22


class RawEpisode(NamedTuple):
    chunks: Iterable[np.ndarray]  # To be used up before the next episode is asked for.
    actions: np.ndarray
    rewards: np.ndarray
    game_over: bool
    probabilities: np.ndarray | None = None


class Source(NamedTuple):
    path: Path
    num_steps: int
    num_actions: int | None
    episodes: Callable[[], Iterator[RawEpisode]]
    unused_arrays: tuple[str, ...] = ()


class _Arrays(Protocol):
    names: list[str]

    def shape(self, name: str) -> tuple[int, ...]: ...

    def chunks(self, name: str) -> Iterator[np.ndarray]: ...


def read(path: Path) -> Source:
    """Checks all but the frames at once."""
    with naming(path), _open(path) as arrays:
        name = _name_among(arrays, _OBSERVATIONS)
        actions, rewards, game_over, is_last = _columns(arrays)
        stops = (np.flatnonzero(is_last) + 1).tolist()
        shape = arrays.shape(name)
        if len(shape) < 2 or not 0 < math.prod(shape[1:]) <= _MOST_OBSERVATION_BYTES:
            raise BatchRLError(
                f"{name} has shape {shape}, which is not one frame or vector for each step."
            )
        if (extra := shape[0] - len(actions)) not in (0, 1, len(stops)):
            raise BatchRLError(
                f"It has {shape[0]:,} {name} for {len(actions):,} steps in {len(stops):,} "
                "episode(s). Give one for each step, and at most one more after each episode."
            )
        unused = tuple(other for other in arrays.names if other not in _KNOWN)

    def episodes() -> Iterator[RawEpisode]:
        with _open(path) as arrays:
            frames = RowQueue(arrays.chunks(name))
            for start, stop in zip([0, *stops], stops, strict=False):
                steps = slice(start, stop)
                chunks = frames.take(stop - start)
                yield RawEpisode(chunks, actions[steps], rewards[steps], bool(game_over[stop - 1]))
                if extra == len(stops):
                    next(frames.take(1))
            frames.finish()

    return Source(path, len(actions), None, episodes, unused)


@contextlib.contextmanager
def naming(place: object) -> Iterator[None]:
    try:
        yield
    except BatchRLError as error:
        raise BatchRLError(f"{place}: {error.message}") from error


def in_counting_order(path: Path | str) -> str:
    """As a key, it sorts part_2 before part_10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), str(path))


def _columns(arrays: _Arrays) -> tuple[np.ndarray, ...]:
    names = [_name_among(arrays, n) for n in (("actions",), ("rewards",), _GAME_OVERS)]
    if set(_CUTS).intersection(arrays.names):
        names.append(_name_among(arrays, _CUTS))
    shapes = {name: arrays.shape(name) for name in names}
    for name, shape in shapes.items():
        if not shape or shape[1:] not in ((), (1,)) or not 0 < shape[0] <= _MOST_STEPS:
            raise BatchRLError(
                f"{name} has shape {shape}, but must be one number for each of 1 to "
                f"{_MOST_STEPS:,} steps."
            )
        if shape[0] != shapes["actions"][0]:
            raise BatchRLError(f"It has {shapes['actions'][0]:,} actions but {shape[0]:,} {name}.")

    actions, rewards, *flags = (
        preprocessing.as_column(np.concatenate(list(arrays.chunks(name))), name) for name in names
    )
    for name, values in zip(names[2:], flags, strict=True):
        if (is_bad := ~np.isin(values, (0, 1))).any():
            raise BatchRLError(f"{name} holds {values[is_bad][0]} at step {is_bad.argmax()}.")
    is_last = np.any(flags, axis=0)
    is_last[-1] = True
    # Gym's `done` is also set at a time limit, which is no game over.
    game_over = flags[0] > flags[-1] if names[2] == "dones" and flags[1:] else flags[0]
    return actions, rewards, game_over, is_last


def _name_among(arrays: _Arrays, choices: tuple[str, ...]) -> str:
    found = [name for name in choices if name in arrays.names]
    if len(found) > 1:
        raise BatchRLError(f"It has both {found[0]} and {found[1]}. Keep one.")
    if not found:
        held = ", ".join(arrays.names[:12])[:200] or "none"
        raise BatchRLError(f"It needs an array named {' or '.join(choices)}. Its arrays: {held}.")
    return found[0]


@contextlib.contextmanager
def _open(path: Path) -> Iterator[_Arrays]:
    if path.suffix.lower() not in SUFFIXES:
        raise BatchRLError(f"Its name must end in {', '.join(SUFFIXES)}.")
    is_npz = path.suffix.lower() == ".npz"
    with reporting_damage():
        file = zipfile.ZipFile(path) if is_npz else h5py.File(path, "r", locking=False)
    with file:
        yield _Npz(file) if is_npz else _Hdf5(file)


@contextlib.contextmanager
def reporting_damage() -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise BatchRLError(f"It cannot be read: {str(error).rstrip('.')[:200]}.") from error


class _Npz:
    def __init__(self, file: zipfile.ZipFile) -> None:
        self._file = file
        self.names = [name.removesuffix(".npy") for name in file.namelist() if name[-4:] == ".npy"]

    def shape(self, name: str) -> tuple[int, ...]:
        with self._stream(name) as stream:
            return tuple(stream.shape)

    def chunks(self, name: str) -> Iterator[np.ndarray]:
        with self._stream(name) as stream:
            whole = stream.read(stream.shape[0]) if stream.is_fortran_order else None
            if whole is None:
                yield from stream.chunks(0, stream.shape[0])
            else:
                yield whole.ravel().reshape(stream.shape, order="F")
            stream.read_to_end()

    @contextlib.contextmanager
    def _stream(self, name: str) -> Iterator[NpyStream]:
        with reporting_damage(), self._file.open(member := f"{name}.npy") as file:
            stream = NpyStream(file)
            if stream.dtype.kind not in "iufb":
                raise ValueError(f"{name} holds {stream.dtype}, not numbers")
            if stream.num_bytes > self._file.getinfo(member).file_size:
                raise ValueError(f"{name} is too small for its shape, {stream.shape}")
            yield stream


class _Hdf5:
    def __init__(self, file: h5py.File) -> None:
        self._file = file
        with reporting_damage():
            self.names = [name for name, item in file.items() if isinstance(item, h5py.Dataset)]

    def shape(self, name: str) -> tuple[int, ...]:
        return tuple(self._file[name].shape or ())

    def chunks(self, name: str) -> Iterator[np.ndarray]:
        array = self._file[name]
        step = max(1, _CHUNK_BYTES // math.prod(array.shape[1:], start=array.dtype.itemsize))
        with reporting_damage():
            for start in range(0, len(array), step):
                yield array[start : start + step]
