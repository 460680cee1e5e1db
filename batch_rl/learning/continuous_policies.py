"""Acting by the actor's mean. Here, actions are in the environment's units."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from batch_rl import backend
from batch_rl.backend import Tensor, ops
from batch_rl.data.importers import tables
from batch_rl.learning.actor_critic import ActorCritic
from batch_rl.learning.arrays import Arrays, select
from batch_rl.learning.policies import checked_states, run_in_chunks
from batch_rl.util.errors import BatchRLError


class ContinuousPolicy:
    memory_size = 0

    def __init__(self, network: ActorCritic, state: Arrays, pad_to: int = 1) -> None:
        """`pad_to` is as for `GreedyPolicy`."""
        self._pad_to, self.table = pad_to, network.table
        self.observation_shape, self._network = network.observation_shape, network
        self.action_low, self.action_high = np.array([network.action_low, network.action_high])
        self._weights = {k: ops.convert_to_tensor(w) for k, w in select("online", state).items()}
        self._actor = {k: w for k, w in self._weights.items() if k.startswith("actor/")}

    def act(self, states: np.ndarray) -> np.ndarray:
        """Vectors [n, size] give the mean actions, [n, action size]."""
        program = functools.partial(_compiled(mean_actions, self._network), self._actor)
        outputs = run_in_chunks(program, self._checked(states), pad_to=self._pad_to)
        return np.asarray(outputs["actions"])

    def decide(self, table: Any) -> np.ndarray:
        """Gives the amounts for each row of a table, [n, action size].

        Args:
            table: a pandas DataFrame with the columns of the features.
        """
        if self.table is None:
            raise BatchRLError("This policy was not trained on a table. Call act(states).")
        return self.act(tables.cells_of(table).states(self.table))

    def q_values(self, states: np.ndarray, actions: np.ndarray | None = None) -> np.ndarray:
        """Gives the lowest of the critics' values: [n], or [n, m] for m actions at each state.

        Args:
            states: [n, size].
            actions: [n, action size] or [n, m, action size]. By default, the policy's own.
        """
        if not self._network.num_critics:
            raise BatchRLError("Behaviour cloning has no critic, and so no Q-values.")
        return self._evaluate(q_values, states, self.act(states) if actions is None else actions)

    def step(
        self, states: np.ndarray, memory: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Gives `act`'s actions and an empty memory, to match `GreedyPolicy.step`."""
        return self.act(states), np.zeros((len(states), 0), np.float32)

    def log_density(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The actor's log density of the actions, once scaled to [-1, 1]. Shaped as `q_values`."""
        if self._network.actor_kind == "deterministic":
            raise BatchRLError("This actor is deterministic, so its actions have no density.")
        return self._evaluate(_log_density, states, actions)

    def _evaluate(
        self, function: Callable[..., Arrays], states: np.ndarray, actions: np.ndarray
    ) -> np.ndarray:
        states, actions, size = self._checked(states), np.asarray(actions), len(self.action_low)
        fits = actions.ndim in (2, 3) and len(actions) == len(states) and actions.shape[-1] == size
        if not fits or actions.dtype.kind not in "fiu":
            raise BatchRLError(
                f"The actions must be numbers of shape ({len(states)}, {size}) or "
                f"({len(states)}, m, {size}), not {actions.dtype} of shape {actions.shape}."
            )
        several = (actions if actions.ndim == 3 else actions[:, None]).astype(np.float32)
        program = functools.partial(_compiled(function, self._network), self._weights)
        [outputs] = run_in_chunks(program, states, several).values()
        return np.asarray(outputs).reshape(actions.shape[:-1])

    def _checked(self, states: np.ndarray) -> np.ndarray:
        return checked_states(states, self.observation_shape, "float32")


class ContinuousVectorPolicy:
    """Plays parallel games, as `policies.VectorPolicy` does."""

    def __init__(self, policy: ContinuousPolicy) -> None:
        self._policy, self._latest = policy, np.zeros(0)

    def __call__(self, states: np.ndarray, env_ids: np.ndarray, is_first: np.ndarray) -> np.ndarray:
        self._latest = self._policy.act(states)
        return self._latest

    def q_values(self) -> np.ndarray:
        """Gives the latest actions, which a video draws where others have Q-values."""
        return self._latest


def mean_actions(network: ActorCritic, weights: Arrays, states: Tensor) -> Arrays:
    """States [B, size] give `actions` [B, D], the actor's means."""
    center, reach = network.action_center_and_reach
    return {"actions": network.action(weights, states) * reach + center}


def q_values(network: ActorCritic, weights: Arrays, states: Tensor, actions: Tensor) -> Arrays:
    """States [B, size] and actions [B, N, D] give the lowest critic's `q_values`, [B, N]."""
    values = network.critics(weights, states, _scaled(network, actions))
    return {"q_values": network.reward_unit * ops.min(values, axis=0)}


def _log_density(network: ActorCritic, weights: Arrays, states: Tensor, actions: Tensor) -> Arrays:
    return {"log_density": network.actor(weights, states).log_density(_scaled(network, actions))}


def _scaled(network: ActorCritic, actions: Tensor) -> Tensor:
    center, reach = network.action_center_and_reach
    return (actions - center) / reach


@functools.lru_cache(maxsize=8)
def _compiled(function: Callable[..., Arrays], network: ActorCritic) -> Callable[..., Any]:
    return backend.compile(functools.partial(function, network))
