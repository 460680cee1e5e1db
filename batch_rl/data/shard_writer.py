"""Writes one shard that stands alone, and that Dopamine's own loader reads."""

import contextlib
import gzip
import io
import itertools
import pickle
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Self

import numpy as np
from isal import igzip

from batch_rl import _files
from batch_rl.data import shards
from batch_rl.data.columns import PADDING, STACK_SIZE, Columns
from batch_rl.data.manifests import Entry
from batch_rl.data.parts import Part


class ShardWriter:
    """Streams frames to disk as they come. Nothing takes its name before `finish`."""

    def __init__(self, folder: Path, number: int, frame_shape: tuple[int, ...]) -> None:
        self._folder, self._number, self._frame_shape = folder, number, frame_shape
        self._columns: list[Columns] = []
        self.num_rows = 0
        self._stack = contextlib.ExitStack()
        self._file = self._stack.enter_context(_files.atomic_write(self._path(shards.OBSERVATION)))
        self._file.write(self._header())
        self._frames = self._stack.enter_context(_packing(self._file))

    def add_rows(self, frames: Iterable[np.ndarray], columns: Columns) -> None:
        with self._discarding_on_error():
            for chunk in frames:
                self._frames.write(np.ascontiguousarray(chunk).data.cast("B"))
        self._columns.append(columns)
        self.num_rows += len(columns)

    def add_episode(
        self,
        frames: Iterable[np.ndarray],
        actions: np.ndarray,
        rewards: np.ndarray,
        *,
        game_over: bool,
        has_end: bool = True,
    ) -> None:
        """`frames` come in chunks. Without `has_end`, these are only its first steps."""
        padding = np.zeros(PADDING, np.int32)
        is_last = np.arange(-PADDING, len(actions)) == len(actions) - 1
        columns = Columns(
            action=np.concatenate([padding, actions]).astype(np.int32),
            reward=np.concatenate([padding, rewards]).astype(np.float32),
            terminal=is_last & game_over & has_end,
            marked_end=is_last & has_end,
        )
        blanks = np.zeros((PADDING, *self._frame_shape), np.uint8)
        self.add_rows(itertools.chain([blanks], frames), columns)

    def finish(self, seam: Part | None = None) -> Entry:
        """Dopamine's cursor needs a row to rest on: `seam`, as in the dataset, or a blank one."""
        columns = Columns.concatenate(self._columns)
        last = seam.columns if seam else Columns.blank(1)
        with self._stack:
            for frame in seam.frames() if seam else [np.zeros(self._frame_shape, np.uint8)]:
                self._frames.write(frame.tobytes())
            self._frames.close()
            self._file.seek(0)
            self._file.write(self._header())

        rows = self.num_rows
        contents = {
            shards.ACTION: np.append(columns.action, last.action),
            shards.REWARD: np.append(columns.reward, last.reward),
            shards.TERMINAL: np.append(columns.terminal, last.terminal).astype(np.uint8),
            shards.EPISODE_ENDS: _marks(columns) | ({rows} if last.marked_end[0] else set()),
            shards.INVALID_RANGE: np.arange(rows - 1, rows + STACK_SIZE) % (rows + 1),
            shards.ADD_COUNT: np.array(rows),
        }
        for column, content in contents.items():
            with _files.atomic_write(self._path(column)) as file, _packing(file) as packed:
                if isinstance(content, np.ndarray):
                    np.save(packed, content, allow_pickle=False)
                else:
                    pickle.dump(content, packed, protocol=4)

        paths = [self._path(column) for column in (shards.OBSERVATION, *contents)]
        transitions = int(columns.transition_starts(horizon=1).sum())
        checksums = {path.name: _files.sha256(path) for path in paths}
        return Entry(rows, transitions, checksums, continues=seam is not None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.discard()

    def discard(self) -> None:
        """Does nothing after `finish`."""
        with contextlib.suppress(OSError), self._stack:
            raise InterruptedError  # So that `atomic_write` removes its file.

    def _header(self) -> bytes:
        """The frames' header as a gzip member of its own, of one length for any count of rows.

        So it can be written again at the end, when the count is known.
        """
        shape, header = (self.num_rows + 1, *self._frame_shape), io.BytesIO()
        fields = {"descr": "|u1", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(header, fields)
        return gzip.compress(header.getvalue(), compresslevel=0, mtime=0)

    @contextlib.contextmanager
    def _discarding_on_error(self) -> Iterator[None]:
        with self._stack:
            yield
            self._stack = self._stack.pop_all()

    def _path(self, column: str) -> Path:
        return self._folder / shards.file_name(column, self._number)


def _marks(columns: Columns) -> set[int]:
    """Each episode's last row, and the padding after a cut, which Dopamine would sample."""
    marks: set[int] = set()
    for end in columns.last_rows_of_episodes().tolist():
        marked = 1 if columns.terminal[end] else 1 + PADDING
        marks.update(range(end, min(end + marked, len(columns))))
    return marks


def _packing(file: IO[bytes]) -> igzip.IGzipFile:
    return igzip.IGzipFile(filename="", mode="wb", fileobj=file, mtime=0)
