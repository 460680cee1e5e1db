"""Online QR-DQN."""

import dataclasses
from typing import TYPE_CHECKING, Annotated, ClassVar

from batch_rl.baselines.agents._replaying import ReplayingSettings
from batch_rl.compat.optimizers import AdamOptimizer
from batch_rl.config.registry import configurable
from batch_rl.fixed_replay.agents._base import Optimizer, by_default
from batch_rl.util import kinds

if TYPE_CHECKING:
    from batch_rl.learning.heads import Head


@configurable("LoggedQuantileAgent")
@dataclasses.dataclass(kw_only=True)
class LoggedQuantileAgent(ReplayingSettings):
    """Dabney et al. 2018."""

    _td_loss_name: ClassVar[str] = "QuantileLoss"

    num_atoms: Annotated[int, kinds.SIZE] = 200
    kappa: Annotated[float, kinds.POSITIVE] = 1.0
    optimizer: Optimizer = dataclasses.field(
        default_factory=by_default(AdamOptimizer, learning_rate=5e-5, epsilon=3.125e-4)
    )

    def _head(self) -> "Head":
        from batch_rl.learning.heads import QuantileHead

        return QuantileHead(self.num_atoms, self.kappa)
