"""Reads the shards of the DQN Replay Dataset. docs/data.md describes the format."""

import contextlib
import dataclasses
import math
import pickle
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from isal import igzip, isal_zlib

from batch_rl._errors import BatchRLError
from batch_rl.data import episode_ends

OBSERVATION = "$store$_observation"
ACTION = "$store$_action"
REWARD = "$store$_reward"
TERMINAL = "$store$_terminal"
ADD_COUNT = "add_count"
INVALID_RANGE = "invalid_range"
EPISODE_ENDS = "episode_end_indices"
STACK_SIZE = 4

_REQUIRED = (OBSERVATION, ACTION, REWARD, TERMINAL, ADD_COUNT)
_FILE_NAME = re.compile(rf"(?:{'|'.join(map(re.escape, _REQUIRED))})_ckpt\.(0|[1-9]\d*)\.gz")
_DAMAGE: Any = (EOFError, ValueError, pickle.PickleError, igzip.BadGzipFile, isal_zlib.error)
_DEFLATE_BEST_RATIO = 1032
_CHUNK_BYTES = 1 << 21


def file_name(column: str, number: int) -> str:
    return f"{column}_ckpt.{number}.gz"


def find(replay_dir: Path) -> tuple[Path, list[int]]:
    """The folder that holds a run's shards, and their numbers."""
    if not replay_dir.is_dir():
        problem = "is a file, not a folder" if replay_dir.exists() else "does not exist"
        raise BatchRLError(f"The replay folder {replay_dir} {problem}.")
    for folder in (replay_dir / "replay_logs", replay_dir):
        names = [path.name for path in folder.iterdir()] if folder.is_dir() else []
        if numbers := {int(match[1]) for match in map(_FILE_NAME.fullmatch, names) if match}:
            return folder, sorted(numbers)
    if runs := sorted(str(logs.parent) for logs in replay_dir.glob("*/replay_logs")):
        raise BatchRLError(f"{replay_dir} holds runs, not shards. Name one: {', '.join(runs)}.")
    raise BatchRLError(
        f"{replay_dir} holds no replay shards (files such as replay_logs/{file_name(ACTION, 0)})."
    )


@dataclasses.dataclass(frozen=True)
class Columns:
    """Everything but the frames, for consecutive rows."""

    action: np.ndarray  # int32
    reward: np.ndarray  # float32
    terminal: np.ndarray  # bool
    marked_end: np.ndarray  # bool: listed in episode_end_indices


class Shard:
    """A dump of Dopamine's ring buffer, seen as `num_rows` rows in the order of their writing."""

    def __init__(self, folder: Path, number: int) -> None:
        self.folder, self.number = folder, number
        if missing := [self._path(c).name for c in _REQUIRED if not self._path(c).is_file()]:
            raise BatchRLError(f"Shard {number} in {folder} lacks {', '.join(missing)}.")

        with self._open(OBSERVATION) as file:
            shape, dtype = self._header(file, OBSERVATION)
        if len(shape) != 3 or dtype != np.uint8 or 0 in shape:
            raise self._error(OBSERVATION, f"holds {dtype} {shape}, not uint8 frames")
        self._capacity, self.frame_shape = shape[0], shape[1:]

        add_count = int(self._array(ADD_COUNT, (), "iu"))
        if add_count < 0:
            raise self._error(ADD_COUNT, f"holds a negative count, {add_count}")
        if add_count < self._capacity:
            self._oldest, self.num_rows = 0, add_count
        else:  # The ring has wrapped. Dopamine never reads the row under its cursor.
            self._oldest, self.num_rows = (add_count + 1) % self._capacity, self._capacity - 1

    def columns(self, count: int) -> Columns:
        """The first `count` rows."""
        rows = (self._oldest + np.arange(count)) % self._capacity
        action = self._array(ACTION, (self._capacity,), "iu")[rows]
        reward = self._array(REWARD, (self._capacity,), "iuf")[rows]
        terminal = self._array(TERMINAL, (self._capacity,), "iub")[rows]
        for column, values, is_bad in (
            (ACTION, action, (action < 0) | (action.astype(np.int32) != action)),
            (REWARD, reward, ~np.isfinite(reward)),
            (TERMINAL, terminal, (terminal != 0) & (terminal != 1)),
        ):
            if is_bad.any():
                first = is_bad.argmax()
                raise self._error(column, f"holds {values[first]} in row {rows[first]}")
        return Columns(
            action.astype(np.int32),
            reward.astype(np.float32),
            terminal.astype(bool),
            self._marked_ends()[rows],
        )

    def frames(self, count: int) -> Iterator[np.ndarray]:
        """Streams the first `count` frames, a few hundred at a time."""
        before_wrap = min(count, self._capacity - self._oldest)
        is_whole = count == self.num_rows
        yield from self._stored_frames(self._oldest, before_wrap, verify=is_whole)
        if count > before_wrap:
            yield from self._stored_frames(0, count - before_wrap, verify=False)

    def _stored_frames(self, start: int, count: int, *, verify: bool) -> Iterator[np.ndarray]:
        frame_bytes = math.prod(self.frame_shape)
        step = max(1, _CHUNK_BYTES // frame_bytes)
        with self._open(OBSERVATION) as file:
            self._header(file, OBSERVATION)
            file.seek(start * frame_bytes, 1)
            for done in range(0, count, step):
                data = _read_exactly(file, min(step, count - done) * frame_bytes)
                yield np.frombuffer(data, np.uint8).reshape(-1, *self.frame_shape)
            if verify:
                _read_to_checksum(file)

    def _marked_ends(self) -> np.ndarray:
        is_marked = np.zeros(self._capacity, bool)
        if self._path(EPISODE_ENDS).exists():
            with self._open(EPISODE_ENDS) as file:
                rows = episode_ends.load(file)
                _read_to_checksum(file)
            if outside := [row for row in rows if not 0 <= row < self._capacity]:
                raise self._error(EPISODE_ENDS, f"lists row {outside[0]} of {self._capacity:,}")
            is_marked[list(rows)] = True
        return is_marked

    def _array(self, column: str, shape: tuple[int, ...], kinds: str) -> np.ndarray:
        with self._open(column) as file:
            found_shape, dtype = self._header(file, column)
            if found_shape != shape:
                raise self._error(column, f"has shape {found_shape}, but the shard needs {shape}")
            if dtype.kind not in kinds:
                raise self._error(column, f"has the wrong type, {dtype}")
            data = _read_exactly(file, math.prod(shape) * dtype.itemsize)
            _read_to_checksum(file)
        return np.frombuffer(data, dtype).reshape(shape)

    def _header(self, file: IO[bytes], column: str) -> tuple[tuple[int, ...], np.dtype]:
        np.lib.format.read_magic(file)
        shape, is_fortran_order, dtype = np.lib.format.read_array_header_1_0(file)
        if is_fortran_order:
            raise self._error(column, "is in Fortran order, which cannot be read row by row")
        most_bytes = _DEFLATE_BEST_RATIO * self._path(column).stat().st_size
        if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize > most_bytes:
            raise self._error(column, f"is damaged: it is too small for its shape, {shape}")
        return shape, dtype

    @contextlib.contextmanager
    def _open(self, column: str) -> Iterator[IO[bytes]]:
        try:
            with igzip.open(self._path(column), "rb") as file:
                yield file
        except _DAMAGE as error:
            raise self._error(column, f"is damaged: {str(error).rstrip('.')}") from error

    def _path(self, column: str) -> Path:
        return self.folder / file_name(column, self.number)

    def _error(self, column: str, problem: str) -> BatchRLError:
        return BatchRLError(f"{self._path(column)} {problem}.")


def _read_exactly(file: IO[bytes], size: int) -> bytes:
    data = file.read(size)
    if len(data) < size:
        raise EOFError("it ends before its last row")
    return data


def _read_to_checksum(file: IO[bytes]) -> None:
    """Gzip compares its checksum only on reaching the end."""
    while file.read(_CHUNK_BYTES):
        pass
