"""The frame store: every kept frame, in memory."""

import math
from typing import Self

import numpy as np
from isal import isal_zlib

from batch_rl import _allocation, _console
from batch_rl._errors import BatchRLError
from batch_rl.data.selection import Selection
from batch_rl.data.shards import STACK_SIZE

_BYTES_BESIDES_FRAMES = 2e9  # TensorFlow, the networks and the emulators.


def check_fits_in_memory(selection: Selection) -> None:
    needed = selection.num_rows * math.prod(selection.frame_shape) + _BYTES_BESIDES_FRAMES
    if needed > (limit := _allocation.memory_bytes()):
        raise BatchRLError(
            f"Training on {selection.num_rows:,} frames needs {needed / 1e9:.1f} GB of memory, and "
            f"this job has {limit / 1e9:.1f} GB. Add --gin_files=configs/data_1pct.gin, or bind a "
            "smaller WrappedFixedReplayBuffer.data_fraction."
        )


class FrameStore:
    """Rows are numbered through the selection's parts, one part after another."""

    def __init__(self, frames: np.ndarray, checksums: list[int]) -> None:
        self._frames = frames
        self.checksums = checksums  # The CRC-32 of each part's frames.

    @classmethod
    def load(cls, selection: Selection) -> Self:
        frames = np.empty((selection.num_rows, *selection.frame_shape), np.uint8)
        checksums, filled = [], 0
        with _console.progress("Loading", selection.num_rows, "frames") as advance:
            for part in selection.parts:
                checksum = 0
                for chunk in part.shard.frames(part.num_rows):
                    frames[filled : filled + len(chunk)] = chunk
                    filled += len(chunk)
                    checksum = isal_zlib.crc32(chunk.data, checksum)
                    advance(len(chunk))
                checksums.append(checksum)
        return cls(frames, checksums)

    def frames(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self._frames[rows])

    def stacks(self, rows: np.ndarray) -> np.ndarray:
        """[B] rows give [B, height, width, stack]: each row's frame, after the three before it."""
        return np.stack([self.frames(rows - age) for age in reversed(range(STACK_SIZE))], axis=-1)
