"""Random numbers keyed by seed, purpose and position.

No generator outlives the step that it serves, so a checkpoint needs no random state
and a resumed run draws what an unbroken one would.
"""

import enum

import numpy as np


class Purpose(enum.IntEnum):
    """The values are part of every stored run: add to them, never renumber."""

    WEIGHTS = 0
    BATCH = 1
    EVALUATION = 2
    RECORDING = 3
    VIDEO = 4
    EPISODES = 5
    SHARDS = 6
    NOISE = 7
    COLLECTING = 8
    REEVALUATION = 9


def generator(seed: int, purpose: Purpose, position: int = 0) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(int(purpose), position)))
