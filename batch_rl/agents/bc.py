"""Behaviour cloning."""

import dataclasses
from typing import ClassVar

from batch_rl.agents.offline import FixedReplayAgent
from batch_rl.backend import Tensor
from batch_rl.config.registry import configurable
from batch_rl.learning import losses
from batch_rl.learning.context import Context
from batch_rl.learning.heads import Head


@dataclasses.dataclass(frozen=True)
class CloningHead(Head, kind="cloning"):
    """Behaviour cloning. The actions' logits stand where other heads have Q-values."""

    uses_target_network: ClassVar[bool] = False
    predicts_returns: ClassVar[bool] = False

    def td_loss(self, context: Context) -> Tensor:
        return losses.cloning(context.online.q_values, context.batch.action)


@configurable("batch_rl.fixed_replay.agents.bc_agent.FixedReplayBCAgent")
@dataclasses.dataclass(kw_only=True)
class FixedReplayBCAgent(FixedReplayAgent):
    """Behaviour cloning: predicts the data's action, and ignores the rewards."""

    agent_name = "bc"
    label = "BC"
    td_loss_name = "CrossEntropyLoss"

    def build_head(self) -> Head:
        return CloningHead()
