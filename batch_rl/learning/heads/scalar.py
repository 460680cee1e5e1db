"""Heads that regress on the expected return."""

import dataclasses

from batch_rl.backend import Tensor, ops
from batch_rl.learning import losses
from batch_rl.learning.context import Context, Outputs
from batch_rl.learning.heads.base import Head


@dataclasses.dataclass(frozen=True)
class ScalarHead(Head):
    """DQN (Mnih et al. 2015)."""

    def td_loss(self, context: Context) -> Tensor:
        value = losses.at_action(context.online.q_values, context.batch.action)
        return ops.mean(losses.huber(self.scalar_target(context) - value, kappa=1.0))


@dataclasses.dataclass(frozen=True)
class EnsembleHead(Head):
    """Several estimates of Q, each trained against its own target (Agarwal et al. 2020).

    With `num_mixtures`, it is REM: random convex combinations of them take their place.
    """

    num_heads: int
    num_mixtures: int = 0

    @property
    def width(self) -> int:
        return self.num_heads

    @property
    def noise_size(self) -> int:
        return self.num_heads * self.num_mixtures

    def td_loss(self, context: Context) -> Tensor:
        batch = context.batch
        online, next_target, next_chooser = (
            self._estimates(outputs, context.noise)
            for outputs in (context.online, context.next_target, context.next_chooser)
        )
        next_actions = ops.argmax(context.next_chooser.among_allowed(next_chooser), axis=1)
        is_chosen = ops.one_hot(next_actions, next_chooser.shape[1], axis=1, dtype="float32")
        next_values = ops.sum(next_target * is_chosen, axis=1)
        targets = batch.reward[:, None] + batch.discount[:, None] * next_values
        return ops.mean(losses.huber(targets - losses.at_action(online, batch.action), kappa=1.0))

    def _estimates(self, outputs: Outputs, noise: Tensor) -> Tensor:
        """Each head's Q-values, or for REM each mixture's: [B, A, heads or mixtures]."""
        if not self.num_mixtures:
            return outputs.distribution
        weights = ops.reshape(noise, (self.num_heads, self.num_mixtures))
        return ops.tensordot(outputs.distribution, weights / ops.sum(weights, axis=0), axes=1)
