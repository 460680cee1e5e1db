"""The head of the paper's agent. Its TD loss is in `cql.py`, beside the penalty."""

import dataclasses

from batch_rl.backend import Tensor
from batch_rl.learning import cql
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
        next_action = self.best_action(context.next_chooser)
        return cql.quantile_td_loss(context, next_action, self.kappa)
