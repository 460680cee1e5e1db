"""The frame store: every kept frame, losslessly, as tiles and their indices."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Self

import numpy as np
from isal import isal_zlib

from batch_rl.data.shards.columns import STACK_SIZE
from batch_rl.data.shards.parts import Part
from batch_rl.data.store.tiles import Grid, TileDictionary
from batch_rl.util import threads

_STACK = np.dtype("<u4")  # A pixel's four frames, the oldest in the lowest byte.


@dataclasses.dataclass(frozen=True)
class FrameStore:
    """Rows are numbered through the parts, one part after another."""

    grid: Grid
    tiles: np.ndarray  # uint8 [tiles, pixels per tile]
    indices: np.ndarray  # int32 [rows, tiles per frame]
    checksums: list[int]  # The CRC-32 of each part's frames.

    @classmethod
    def build(cls, parts: Sequence[Part], on_chunk: Callable[[int, int], None]) -> Self:
        """Calls `on_chunk` with each chunk's rows and the bytes that the tiles take so far."""
        grid = Grid.for_frames(parts[0].shard.frame_shape)
        dictionary, checksums = TileDictionary(grid), [0] * len(parts)
        indices = np.empty((sum(part.num_rows for part in parts), grid.tiles_per_frame), np.int32)

        def read() -> Iterator[np.ndarray]:
            for i, part in enumerate(parts):
                for chunk in part.frames():
                    checksums[i] = isal_zlib.crc32(chunk.data, checksums[i])
                    yield chunk

        filled = 0
        with threads.read_ahead(read()) as chunks:
            for chunk in chunks:
                indices[filled : filled + len(chunk)] = dictionary.add(chunk)
                filled += len(chunk)
                on_chunk(len(chunk), dictionary.tiles.nbytes)
        return cls(grid, dictionary.tiles, indices, checksums)

    @property
    def num_bytes(self) -> int:
        return self.tiles.nbytes + self.indices.nbytes

    @property
    def arrays(self) -> list[np.ndarray]:
        """For a device to hold. TensorFlow would keep int32 on the host."""
        return [self.tiles, self.indices.view(np.uint32)]

    def frames(self, rows: np.ndarray) -> np.ndarray:
        return self.grid.assemble(self._tiles_of(rows))

    def stacks(self, rows: np.ndarray, next_rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each, [B] rows give [B, height, width, stack]: a frame after the three before it."""
        packed = self._packed_tiles(rows)
        stacks = self._unpacked(packed)
        if np.array_equal(next_rows, rows + 1):  # Then three of the four frames are at hand.
            packed >>= 8
            packed.view(np.uint8)[..., STACK_SIZE - 1 :: STACK_SIZE] = self._tiles_of(next_rows)
        else:
            packed = self._packed_tiles(next_rows)
        return stacks, self._unpacked(packed)

    def _tiles_of(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self.tiles.take(self.indices.take(rows, axis=0), axis=0))

    def _packed_tiles(self, rows: np.ndarray) -> np.ndarray:
        """Shifting whole words interleaves the frames several times faster than copying bytes."""
        packed = self._tiles_of(rows).astype(_STACK)
        for age in range(1, STACK_SIZE):
            packed <<= 8
            packed |= self._tiles_of(rows - age)
        return packed

    def _unpacked(self, packed: np.ndarray) -> np.ndarray:
        frames = self.grid.assemble(packed)
        # With one tile across, `assemble` has nothing to move, and gives a view.
        frames = frames.copy() if np.may_share_memory(frames, packed) else frames
        return np.ascontiguousarray(frames)[..., None].view(np.uint8)
