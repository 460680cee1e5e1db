"""Acting on learned values."""

import functools
from collections.abc import Callable

import numpy as np

from batch_rl import backend
from batch_rl._errors import BatchRLError
from batch_rl.backend import Tensor, ops
from batch_rl.learning.arrays import Arrays, select
from batch_rl.learning.networks import QNetwork

_MOST_STATES_AT_ONCE = 256


class GreedyPolicy:
    """Takes the best action. It computes in float32, whatever the precision of its training."""

    def __init__(self, network: QNetwork, state: Arrays) -> None:
        self.observation_shape, self.num_actions = network.observation_shape, network.num_actions
        weights = {name: ops.convert_to_tensor(w) for name, w in select("online", state).items()}
        background = ops.convert_to_tensor(state["background"])
        self._program = functools.partial(_compiled(network), weights, background)

    def q_values(self, states: np.ndarray) -> np.ndarray:
        """uint8 [n, height, width, stack], oldest frame first, gives float32 [n, actions]."""
        return self._answers(states)["q_values"]

    def act(self, states: np.ndarray) -> np.ndarray:
        """The same gives [n] actions, with no exploration."""
        return self._answers(states)["actions"]

    def _answers(self, states: np.ndarray) -> dict[str, np.ndarray]:
        states = np.asarray(states)
        if states.dtype != np.uint8 or states.shape[1:] != self.observation_shape:
            shape = ", ".join(map(str, self.observation_shape))
            raise BatchRLError(
                f"The states must be uint8 of shape (n, {shape}), not {states.dtype} of shape "
                f"{states.shape}."
            )
        pieces = np.split(states, range(_MOST_STATES_AT_ONCE, len(states), _MOST_STATES_AT_ONCE))
        found = [self._program(_padded(piece)) for piece in pieces]  # Only the last is padded.
        return {
            k: np.concatenate([np.asarray(f[k]) for f in found])[: len(states)] for k in found[0]
        }


def answers(network: QNetwork, weights: Arrays, background: Tensor, states: Tensor) -> Arrays:
    outputs = network(weights, background, states)
    actions = ops.cast(network.head.best_action(outputs), "int32")
    return {"q_values": outputs.q_values, "actions": actions}


def _padded(states: np.ndarray) -> np.ndarray:
    """Each new size is compiled, so there are few: 1, 2, 3, 4, 6, 8, 12, 16, 24, ..."""
    count = max(1, len(states))
    unit = 1 << max(0, count.bit_length() - 2)
    padded = np.zeros((count + -count % unit, *states.shape[1:]), np.uint8)
    padded[: len(states)] = states
    return padded


@functools.lru_cache(maxsize=8)
def _compiled(network: QNetwork) -> Callable[[Arrays, Tensor, Tensor], Arrays]:
    """The weights are arguments, so all the evaluations of a run share one program."""
    return backend.compile(functools.partial(answers, network))
