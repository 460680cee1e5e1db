"""Discrete batch-constrained Q-learning."""

import dataclasses
from typing import TYPE_CHECKING, Annotated, ClassVar

from batch_rl.config.registry import configurable
from batch_rl.fixed_replay.agents._base import FixedReplayAgent
from batch_rl.util import kinds

if TYPE_CHECKING:
    from batch_rl.learning.heads import Head
    from batch_rl.learning.penalties import Penalty


@configurable("FixedReplayBCQAgent")
@dataclasses.dataclass(kw_only=True)
class FixedReplayBCQAgent(FixedReplayAgent):
    """Fujimoto et al. 2019, "Benchmarking Batch Deep Reinforcement Learning Algorithms"."""

    _td_loss_name: ClassVar[str] = "HuberLoss"

    threshold: Annotated[float, kinds.DECAY] = 0.3
    logit_decay: Annotated[float, kinds.NOT_NEGATIVE] = 0.01
    double_dqn: Annotated[bool, kinds.BOOLEAN] = True

    def _head(self) -> "Head":
        from batch_rl.learning.heads import BCQHead

        return BCQHead(self.threshold)

    def _own_penalties(self) -> list["Penalty"]:
        from batch_rl.learning.heads.cloning import Cloning

        return [*super()._own_penalties(), Cloning(self.logit_decay)]
