"""Acting on learned values."""

from typing import Any

import numpy as np

from batch_rl import backend
from batch_rl.backend import ops
from batch_rl.learning.arrays import Arrays, select
from batch_rl.learning.networks import QNetwork


class GreedyPolicy:
    """Takes the best action. A checkpoint's description and state are all that it needs."""

    def __init__(self, description: dict[str, Any], state: Arrays) -> None:
        network = QNetwork.from_description(description)
        weights = {name: ops.convert_to_tensor(w) for name, w in select("online", state).items()}
        background = ops.convert_to_tensor(state["background"])
        self._q_values = backend.compile(lambda seen: network(weights, background, seen).q_values)

    def q_values(self, observations: np.ndarray) -> np.ndarray:
        """uint8 [n, height, width, stack] gives float32 [n, actions]."""
        return np.asarray(self._q_values(observations))

    def act(self, observations: np.ndarray) -> np.ndarray:
        return np.asarray(self.q_values(observations).argmax(axis=1))
