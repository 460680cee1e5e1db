"""Observations that are vectors. They are small, so they are held as they are."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
from isal import isal_zlib

from batch_rl.data.observations import ObservationSpec
from batch_rl.data.shards.parts import Part
from batch_rl.data.store import memory
from batch_rl.util import allocation
from batch_rl.util.errors import BatchRLError


@dataclasses.dataclass(frozen=True)
class VectorStore:
    """It answers as a `FrameStore` does, with stacks of one."""

    vectors: np.ndarray  # float32 [rows, size]
    checksums: list[int]
    grid = None

    @classmethod
    def build(cls, parts: Sequence[Part]) -> Self:
        if (needed := memory.for_vectors(parts)) > (limit := allocation.memory_bytes()):
            raise BatchRLError(
                f"Training on these vectors needs {needed / 1e9:.1f} GB of memory, and this job "
                f"has {limit / 1e9:.1f} GB. Bind a smaller data_fraction."
            )
        shape = (sum(part.num_rows for part in parts), *parts[0].shard.spec.shape)
        vectors, checksums, filled = np.empty(shape, np.float32), [], 0
        for part in parts:
            for chunk in part.frames():
                vectors[filled : filled + len(chunk)] = chunk
                filled += len(chunk)
            checksums.append(isal_zlib.crc32(vectors[filled - part.num_rows : filled].data))
        return cls(vectors, checksums)

    @property
    def spec(self) -> ObservationSpec:
        return ObservationSpec.of_frames(self.vectors.shape[1:])

    @property
    def num_bytes(self) -> int:
        return self.vectors.nbytes

    @property
    def arrays(self) -> list[np.ndarray]:
        return [self.vectors]

    def frames(self, rows: np.ndarray) -> np.ndarray:
        return self.vectors.take(rows, axis=0)

    def stacks(self, rows: np.ndarray, next_rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.frames(rows), self.frames(next_rows)
