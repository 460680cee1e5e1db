"""DQN."""

import dataclasses
from typing import TYPE_CHECKING, ClassVar

from batch_rl.compat.optimizers import RMSPropOptimizer
from batch_rl.config.registry import configurable
from batch_rl.fixed_replay.agents._base import FixedReplayAgent, Optimizer, by_default

if TYPE_CHECKING:
    from batch_rl.learning.heads import Head


@configurable("FixedReplayDQNAgent")
@dataclasses.dataclass(kw_only=True)
class FixedReplayDQNAgent(FixedReplayAgent):
    """Mnih et al. 2015, with Dopamine's optimizer."""

    _td_loss_name: ClassVar[str] = "HuberLoss"
    _initializer: ClassVar[str] = "glorot"

    optimizer: Optimizer = dataclasses.field(
        default_factory=by_default(
            RMSPropOptimizer, learning_rate=2.5e-4, decay=0.95, epsilon=1e-5, centered=True
        )
    )

    def _head(self) -> "Head":
        from batch_rl.learning.heads import ScalarHead

        return ScalarHead()
