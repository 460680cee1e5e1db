"""Quantile regression."""

import dataclasses

from batch_rl.backend import Tensor
from batch_rl.learning import fast_losses, losses
from batch_rl.learning.context import Context
from batch_rl.learning.heads.base import Head


@dataclasses.dataclass(frozen=True)
class QuantileHead(Head):
    """QR-DQN (Dabney et al. 2018): N quantiles of each action's return, whose mean is Q."""

    num_atoms: int
    kappa: float

    @property
    def width(self) -> int:
        return self.num_atoms

    def td_loss(self, context: Context) -> Tensor:
        batch = context.batch
        next_action = self.best_action(context.next_chooser)
        next_quantiles = losses.at_action(context.next_target.distribution, next_action)
        targets = batch.reward[:, None] + batch.discount[:, None] * next_quantiles
        quantiles = losses.at_action(context.online.distribution, batch.action)
        return fast_losses.quantile_huber(quantiles, targets, self.kappa)
