"""Scales that a network takes from its data, and keeps."""

import dataclasses
from typing import Self

import numpy as np

from batch_rl.backend import Tensor


@dataclasses.dataclass(frozen=True)
class Standardization:
    """Gives each feature of a vector a mean of 0 and a standard deviation of 1."""

    means: tuple[float, ...]
    deviations: tuple[float, ...]

    @classmethod
    def of(cls, vectors: np.ndarray) -> Self:
        """A feature that never changes is only moved to 0."""
        deviations = np.where(np.ptp(vectors, axis=0) > 0, vectors.std(axis=0, dtype=float), 1)
        means = vectors.mean(axis=0, dtype=float)
        return cls(*(tuple(each.astype(np.float32).tolist()) for each in (means, deviations)))

    def __call__(self, vectors: Tensor) -> Tensor:
        return (vectors - np.array(self.means, np.float32)) / np.array(self.deviations, np.float32)


def reward_unit(rewards: np.ndarray) -> float:
    """Their root mean square, so that cents and dollars train alike."""
    return float(np.float32(np.sqrt(np.mean(np.square(rewards, dtype=float))))) or 1.0
