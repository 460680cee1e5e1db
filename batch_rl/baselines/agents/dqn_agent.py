"""The agent that recorded the DQN Replay Dataset."""

import dataclasses
from typing import TYPE_CHECKING, ClassVar

from batch_rl.baselines.agents._replaying import ReplayingSettings
from batch_rl.config.registry import configurable

if TYPE_CHECKING:
    from batch_rl.learning.heads import Head


@configurable("LoggedDQNAgent")
@dataclasses.dataclass(kw_only=True)
class LoggedDQNAgent(ReplayingSettings):
    """Mnih et al. 2015, as in Dopamine."""

    _td_loss_name: ClassVar[str] = "HuberLoss"
    _initializer: ClassVar[str] = "glorot"

    def _head(self) -> "Head":
        from batch_rl.learning.heads import ScalarHead

        return ScalarHead()
