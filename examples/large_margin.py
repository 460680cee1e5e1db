"""A penalty of one's own: the large-margin loss of DQfD (Hester et al. 2018)."""

import dataclasses

import gin

from batch_rl.extensions import Context, Penalty, Tensor, at_action, ops


@gin.configurable
@dataclasses.dataclass(frozen=True)
class LargeMargin(Penalty):
    """Asks that the data's action beat every other by `margin`."""

    margin: float = 0.8

    def loss(self, context: Context) -> Tensor:
        q_values, action = context.online.q_values, context.batch.action
        is_other = 1 - ops.one_hot(action, q_values.shape[1])
        best = ops.max(q_values + self.margin * is_other, axis=1)
        return ops.mean(best - at_action(q_values, action))
