"""What an agent's losses and the penalties are computed from."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

from batch_rl.backend import Tensor, ops
from batch_rl.data.batch import Batch
from batch_rl.learning.actor_critic import ActorCritic
from batch_rl.learning.arrays import Arrays, select
from batch_rl.util.errors import BatchRLError

# The Q-value of an action that a state does not allow. It is finite, so zero times it is zero.
FORBIDDEN = -1e30


class Outputs(NamedTuple):
    """What a network computes for B states."""

    q_values: Tensor  # [B, A]
    distribution: Tensor  # [B, A, N], the last layer as it is: quantiles, logits or heads
    features: Tensor  # [B, F], the head's input

    def among_allowed(self, scores: Tensor) -> Tensor:
        """Gives scores [B, A] or [B, A, n] with those of forbidden actions set to `FORBIDDEN`.

        `q_values` has that done already. A head that chooses by other outputs calls this.
        """
        is_forbidden = self.q_values == FORBIDDEN
        if len(scores.shape) == 3:
            is_forbidden = is_forbidden[:, :, None]
        return ops.where(is_forbidden, FORBIDDEN, scores)


@dataclasses.dataclass(frozen=True)
class Context:
    """The inputs of one update. Gradients flow through all that is the online network's."""

    batch: Batch
    online: Outputs  # The online network at s.
    next_target: Outputs  # The target network at s'.
    step: Tensor  # The updates before this one, as float32.
    noise: Tensor  # [noise_size], uniform on (0, 1], and new for each update.
    variables: Arrays  # Those of `Penalty.initial_variables`, as trained so far.
    _online_pass: Callable[[Tensor], Outputs]
    _is_double: bool
    # For a head with layers of its own: all of each network's weights, by name.
    weights: Arrays = dataclasses.field(default_factory=dict)
    target_weights: Arrays = dataclasses.field(default_factory=dict)
    _target_pass: Callable[[Tensor], Outputs] | None = None

    def online_at(self, observation: Tensor) -> Outputs:
        """The online network at states of your own, [n, ...], in the units of `batch`'s."""
        return self._online_pass(observation)

    def target_at(self, observation: Tensor) -> Outputs:
        """The target network at such states."""
        assert self._target_pass
        return self._target_pass(observation)

    @functools.cached_property
    def target(self) -> Outputs:
        """The target network at s. It costs a pass only if something asks for it."""
        return self.target_at(self.batch.observation)

    @functools.cached_property
    def next_online(self) -> Outputs:
        """The online network at s'. It costs a pass only if something asks for it."""
        return self.online_at(self.batch.next_observation)

    @property
    def next_chooser(self) -> Outputs:
        """The outputs that pick the action at s': the target's, or in double DQN the online's."""
        return self.next_online if self._is_double else self.next_target


@dataclasses.dataclass(frozen=True)
class ContinuousContext:
    """The inputs of one update with continuous actions, which lie in [-1, 1] here."""

    batch: Batch
    step: Tensor  # The updates before this one, as float32.
    noise: Tensor  # [noise_size], uniform on (0, 1], and new for each update.
    weights: Arrays  # Of all the online networks, by name. Gradients flow through them.
    target_weights: Arrays
    _network: ActorCritic
    _precision: str

    @property
    def variables(self) -> Arrays:
        """Those of `Penalty.initial_variables`, as trained so far."""
        return select("penalty", self.weights)

    def action_at(self, observation: Tensor) -> Tensor:
        """Observations [n, size] give the actor's actions without noise, [n, D]."""
        return self._network.action(self.weights, observation)

    def q_at(self, observation: Tensor, action: Tensor, num_critics: int | None = None) -> Tensor:
        """Observations [n, size] and actions [n, D] give each critic's values, [critics, n]."""
        return self._q(self.weights, observation, action, num_critics)

    def target_q_at(self, observation: Tensor, action: Tensor) -> Tensor:
        """The same for the target critics."""
        return self._q(self.target_weights, observation, action, None)

    def _q(self, weights: Arrays, observation: Tensor, action: Tensor, count: int | None) -> Tensor:
        if not self._network.num_critics:
            raise BatchRLError("A penalty asks for Q-values, and behaviour cloning has no critic.")
        actions = action[:, None, :]
        return self._network.critics(weights, observation, actions, self._precision, count)[:, :, 0]
