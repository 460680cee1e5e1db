"""The agent of the CQL paper."""

import dataclasses
from typing import TYPE_CHECKING, Annotated, ClassVar

from batch_rl.config.registry import configurable
from batch_rl.fixed_replay.agents._base import FixedReplayAgent
from batch_rl.util import kinds

if TYPE_CHECKING:
    from batch_rl.learning.heads import Head


@configurable("FixedReplayQuantileAgent")
@dataclasses.dataclass(kw_only=True)
class FixedReplayQuantileAgent(FixedReplayAgent):
    """QR-DQN. With `minq_weight` above zero, it is CQL."""

    _td_loss_name: ClassVar[str] = "QuantileLoss"

    num_atoms: Annotated[int, kinds.SIZE] = 200
    kappa: Annotated[float, kinds.POSITIVE] = 1.0

    def _head(self) -> "Head":
        from batch_rl.learning.heads import QuantileHead

        return QuantileHead(self.num_atoms, self.kappa)
