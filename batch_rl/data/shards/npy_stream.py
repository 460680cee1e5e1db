"""Reads the rows of a `numpy.save` file in order, without holding it whole and without pickle."""

import io
import math
import tokenize
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np

_CHUNK_BYTES = 1 << 22
_MAX_HEADER_BYTES = 10_000  # NumPy's own limit, which it checks only after reading the header.


class NpyStream:
    """Raises `ValueError` or `EOFError` where the file is damaged."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        major_version, _ = np.lib.format.read_magic(file)
        read_header = (
            np.lib.format.read_array_header_1_0
            if major_version == 1
            else np.lib.format.read_array_header_2_0
        )
        length_field = file.read(2 if major_version == 1 else 4)
        length = int.from_bytes(length_field, "little")
        if length > _MAX_HEADER_BYTES:
            raise ValueError(f"its header claims {length:,} bytes")
        header = io.BytesIO(length_field + file.read(length))
        try:
            self.shape, self.is_fortran_order, self.dtype = read_header(header)
        except (SyntaxError, TypeError, tokenize.TokenError) as error:
            raise ValueError("its header cannot be parsed") from error
        if min(self.shape, default=0) < 0:
            raise ValueError(f"its shape is {self.shape}")
        self.num_bytes = math.prod(self.shape) * self.dtype.itemsize
        self._row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        self.next_row = 0

    def read(self, count: int) -> np.ndarray:
        data = self._file.read(count * self._row_bytes)
        if len(data) < count * self._row_bytes:
            raise EOFError("it ends before its last row")
        self.next_row += count
        return np.frombuffer(data, self.dtype).reshape(count, *self.shape[1:])

    def chunks(self, start: int, stop: int) -> Iterator[np.ndarray]:
        """The rows from `start`, which must not have been passed, a few megabytes at a time."""
        step = max(1, _CHUNK_BYTES // self._row_bytes)
        while self.next_row < start:
            self.read(min(step, start - self.next_row))
        while self.next_row < stop:
            yield self.read(min(step, stop - self.next_row))

    def read_to_end(self) -> None:
        """Gzip and zip compare their checksum only there."""
        while self._file.read(_CHUNK_BYTES):
            pass


class RowQueue:
    """Hands out a stream of chunks in other amounts."""

    def __init__(self, chunks: Iterable[np.ndarray]) -> None:
        self._chunks = iter(chunks)
        self._left: np.ndarray = np.zeros(0)

    def take(self, count: int) -> Iterator[np.ndarray]:
        while count:
            if not len(self._left):
                self._left = next(self._chunks)
            taken, self._left = self._left[:count], self._left[count:]
            count -= len(taken)
            yield taken

    def finish(self) -> None:
        """Lets the stream end, which is where it compares its checksum."""
        for _ in self._chunks:
            pass
