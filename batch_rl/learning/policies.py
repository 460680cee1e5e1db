"""Acting on learned values."""

import functools
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from batch_rl import backend
from batch_rl.backend import Tensor, ops
from batch_rl.learning.arrays import Arrays, select
from batch_rl.learning.networks import QNetwork


class GreedyPolicy:
    """Takes the best action. A checkpoint's description and state are all that it needs.

    It computes in float32, whatever the precision of its training.
    """

    def __init__(self, description: dict[str, Any], state: Arrays) -> None:
        weights = {name: ops.convert_to_tensor(w) for name, w in select("online", state).items()}
        background = ops.convert_to_tensor(state["background"])
        self._q_values = functools.partial(_compiled(json.dumps(description)), weights, background)

    def q_values(self, observations: np.ndarray) -> np.ndarray:
        """uint8 [n, height, width, stack] gives float32 [n, actions]."""
        count = len(observations)
        # Each new size is compiled, so there are few: 1, 2, 3, 4, 6, 8, 12, 16, 24, ...
        unit = 1 << max(0, count.bit_length() - 2)
        padded = np.zeros((count + -count % unit, *observations.shape[1:]), np.uint8)
        padded[:count] = observations
        return np.asarray(self._q_values(padded))[:count]

    def act(self, observations: np.ndarray) -> np.ndarray:
        return np.asarray(self.q_values(observations).argmax(axis=1))


@functools.lru_cache(maxsize=8)
def _compiled(description: str) -> Callable[[Arrays, Tensor, Tensor], Tensor]:
    """The weights are arguments, so all the evaluations of a run share one program."""
    network = QNetwork.from_description(json.loads(description))
    return backend.compile(lambda *arguments: network(*arguments).q_values)
