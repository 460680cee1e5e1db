"""What an observation is, and how the last few become a network's input."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Self

import numpy as np

DOPAMINE_STACK = 4
_FOUR_BYTES = np.dtype("<u4")


@dataclasses.dataclass(frozen=True)
class ObservationSpec:
    """A game or a dataset states it, and a network is built for it.

    Attributes:
        shape: of one frame: (height, width) for a picture, and (size,) for a vector.
        dtype: 'uint8' for a picture, and 'float32' for a vector.
        stack: how many consecutive frames make a state, which is what a network sees.
    """

    shape: tuple[int, ...]
    dtype: str
    stack: int

    @classmethod
    def of_frames(cls, shape: Sequence[int]) -> Self:
        """Dopamine's rule, for data that states no more than a shape: only pictures are stacked."""
        if len(shape) == 1:
            return cls(tuple(shape), "float32", stack=1)
        return cls(tuple(shape), "uint8", DOPAMINE_STACK)

    @property
    def is_vector(self) -> bool:
        return self.dtype == "float32"

    @property
    def state_shape(self) -> tuple[int, ...]:
        """(height, width, stack) for pictures, with the oldest frame first."""
        return self.shape if self.is_vector else (*self.shape, self.stack)

    @property
    def padding(self) -> int:
        """The blank frames before an episode, which fill its first states."""
        return self.stack - 1

    @property
    def stack_offsets(self) -> range:
        """Where a state's frames lie from its newest, oldest first: -3, -2, -1 and 0 in Atari."""
        return range(-self.padding, 1)

    @property
    def scale(self) -> float:
        """What a network divides its inputs by, unless it is told otherwise."""
        return 255.0 if self.dtype == "uint8" else 1.0

    @property
    def frame_bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def newest_frames(self, states: np.ndarray) -> np.ndarray:
        """States [B, *state_shape] give [B, *shape]."""
        return states if self.is_vector else states[..., -1]

    def __str__(self) -> str:
        if self.is_vector:
            return f"vectors of {self.shape[0]}"
        return "x".join(map(str, self.shape))


def stack_frames(frames: Sequence[np.ndarray]) -> np.ndarray:
    """Stacks frames of any one shape, oldest first, along a new last axis."""
    if not _fit_in_a_word(len(frames), frames[0].dtype):
        return np.stack(frames, axis=-1)
    # Shifting whole words is several times faster than copying single bytes.
    words = frames[-1].astype(_FOUR_BYTES)
    for frame in reversed(frames[:-1]):
        words <<= 8
        words |= frame
    return words[..., None].view(np.uint8)


def push_frame(stacks: np.ndarray, newest: np.ndarray) -> None:
    """Moves the results of `stack_frames` on by one frame, in place."""
    if _fit_in_a_word(stacks.shape[-1], stacks.dtype):
        words = stacks.view(_FOUR_BYTES)
        words >>= 8
    else:
        stacks[..., :-1] = stacks[..., 1:]
    stacks[..., -1] = newest


def _fit_in_a_word(count: int, dtype: np.dtype) -> bool:
    return count == _FOUR_BYTES.itemsize and dtype == np.uint8
