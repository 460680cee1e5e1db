"""Heads that model the data's policy."""

import dataclasses
from typing import ClassVar

from batch_rl import backend
from batch_rl.backend import Tensor, ops
from batch_rl.learning import losses
from batch_rl.learning.context import Context, Outputs
from batch_rl.learning.heads.base import Head
from batch_rl.learning.heads.scalar import ScalarHead


@dataclasses.dataclass(frozen=True)
class CloningHead(Head):
    """Behaviour cloning. The actions' logits stand where other heads have Q-values."""

    _bootstraps: ClassVar[bool] = False

    def td_loss(self, context: Context) -> Tensor:
        return losses.cloning(context.online.q_values, context.batch.action)


@dataclasses.dataclass(frozen=True)
class BCQHead(ScalarHead):
    """Discrete BCQ (Fujimoto et al. 2019): DQN among the actions that the data makes likely.

    Each action has a Q-value and a logit, which `penalties.Cloning` trains.
    """

    threshold: float

    @property
    def width(self) -> int:
        return 2

    @staticmethod
    def logits(outputs: Outputs) -> Tensor:
        return outputs.distribution[:, :, 1]

    def q_values(self, distribution: Tensor) -> Tensor:
        return distribution[:, :, 0]

    def best_action(self, outputs: Outputs) -> Tensor:
        logits = self.logits(outputs)
        share_of_largest = ops.exp(logits - ops.max(logits, axis=1, keepdims=True))
        allowed = ops.where(share_of_largest > self.threshold, outputs.q_values, float("-inf"))
        return backend.argmax(allowed, axis=1)
