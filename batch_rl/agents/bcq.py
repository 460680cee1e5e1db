"""Discrete batch-constrained Q-learning (Fujimoto et al. 2019)."""

import dataclasses
from typing import Annotated

from batch_rl import backend
from batch_rl.agents.dqn import ScalarHead
from batch_rl.agents.offline import FixedReplayAgent
from batch_rl.backend import Tensor, ops
from batch_rl.config.registry import configurable
from batch_rl.learning import losses
from batch_rl.learning.context import Context, Outputs
from batch_rl.learning.heads import Head
from batch_rl.learning.penalties import Penalty
from batch_rl.util import kinds


@dataclasses.dataclass(frozen=True)
class BCQHead(ScalarHead, kind="bcq"):
    """Discrete BCQ (Fujimoto et al. 2019): DQN among the actions that the data makes likely.

    Each action has a Q-value and a logit, which the `Cloning` penalty trains.
    """

    threshold: float

    @property
    def width(self) -> int:
        return 2

    @staticmethod
    def logits(outputs: Outputs) -> Tensor:
        """The cloned policy's logits, [B, A]."""
        return outputs.distribution[:, :, 1]

    def q_values(self, distribution: Tensor) -> Tensor:
        return distribution[:, :, 0]

    def best_action(self, outputs: Outputs) -> Tensor:
        logits = outputs.among_allowed(self.logits(outputs))
        relative_probability = ops.exp(logits - ops.max(logits, axis=1, keepdims=True))
        allowed = ops.where(relative_probability > self.threshold, outputs.q_values, float("-inf"))
        return backend.argmax(allowed, axis=1)


@dataclasses.dataclass(frozen=True)
class Cloning(Penalty):
    """Trains a `BCQHead`'s logits, and keeps them small."""

    logit_decay: float

    def loss(self, context: Context) -> Tensor:
        logits = BCQHead.logits(context.online)
        mean_square = ops.mean(ops.square(logits))
        cloning = losses.cloning(context.online.among_allowed(logits), context.batch.action)
        return cloning + self.logit_decay * mean_square


@configurable("batch_rl.fixed_replay.agents.bcq_agent.FixedReplayBCQAgent")
@dataclasses.dataclass(kw_only=True)
class FixedReplayBCQAgent(FixedReplayAgent):
    """Fujimoto et al. 2019, "Benchmarking Batch Deep Reinforcement Learning Algorithms"."""

    agent_name = "bcq"
    label = "BCQ"
    td_loss_name = "HuberLoss"

    threshold: Annotated[float, kinds.DECAY] = 0.3
    """An action is allowed if its cloned probability is above this fraction of the largest."""
    logit_decay: Annotated[float, kinds.NOT_NEGATIVE] = 0.01
    """The weight of the cloned logits' mean square."""
    double_dqn: Annotated[bool, kinds.BOOLEAN] = True

    def build_head(self) -> Head:
        return BCQHead(self.threshold)

    def _own_penalties(self) -> list[Penalty]:
        return [*super()._own_penalties(), Cloning(self.logit_decay)]
