"""Scales that a network takes from its data, and keeps."""

import dataclasses
from collections.abc import Callable
from typing import Self

import numpy as np

from batch_rl.backend import Tensor

_ROWS_AT_ONCE = 50_000


@dataclasses.dataclass(frozen=True)
class Standardization:
    """Gives each feature of a vector a mean of 0 and a standard deviation of 1."""

    means: tuple[float, ...]
    deviations: tuple[float, ...]

    @classmethod
    def of(cls, rows: np.ndarray, vectors_at: Callable[[np.ndarray], np.ndarray]) -> Self:
        """Measures every row, because a sample may miss a feature that is seldom other than 0.

        Args:
            rows: [n], of the data.
            vectors_at: gives the vectors of some of those rows, which are never all held at once.
        """
        chunks = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
        means = sum(vectors_at(chunk).sum(axis=0, dtype=float) for chunk in chunks) / len(rows)
        squares = sum(np.square(vectors_at(chunk) - means).sum(axis=0) for chunk in chunks)
        # A feature that never changes is only moved to 0.
        deviations = np.where(squares > 0, np.sqrt(squares / len(rows)), 1)
        return cls(*(tuple(np.asarray(each, np.float32).tolist()) for each in (means, deviations)))

    def __call__(self, vectors: Tensor) -> Tensor:
        return (vectors - np.array(self.means, np.float32)) / np.array(self.deviations, np.float32)


def reward_unit(rewards: np.ndarray) -> float:
    """Their root mean square, so that cents and dollars train alike."""
    return float(np.float32(np.sqrt(np.mean(np.square(rewards, dtype=float))))) or 1.0
