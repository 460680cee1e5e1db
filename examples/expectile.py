"""A head of one's own: Q-learning that fears overestimates more than underestimates."""

import dataclasses

import gin

from batch_rl.extensions import Context, Head, Tensor, at_action, ops


@gin.configurable
@dataclasses.dataclass(frozen=True)
class ExpectileHead(Head):
    """Regresses on an expectile of the Bellman target. Below 0.5, that is pessimistic."""

    expectile: float = 0.3

    def td_loss(self, context: Context) -> Tensor:
        value = at_action(context.online.q_values, context.batch.action)
        error = self.scalar_target(context) - value
        weight = ops.where(error < 0, 1 - self.expectile, self.expectile)
        return ops.mean(weight * error * error)
