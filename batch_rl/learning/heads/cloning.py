"""Heads that model the data's policy."""

import dataclasses
from typing import ClassVar

from batch_rl import backend
from batch_rl.backend import Tensor, ops
from batch_rl.learning import losses
from batch_rl.learning.context import Context, Outputs
from batch_rl.learning.heads.base import Head
from batch_rl.learning.heads.scalar import ScalarHead
from batch_rl.learning.penalties import Penalty


@dataclasses.dataclass(frozen=True)
class CloningHead(Head):
    """Behaviour cloning. The actions' logits stand where other heads have Q-values."""

    uses_target_network: ClassVar[bool] = False
    predicts_returns: ClassVar[bool] = False

    def td_loss(self, context: Context) -> Tensor:
        return losses.cloning(context.online.q_values, context.batch.action)


@dataclasses.dataclass(frozen=True)
class BCQHead(ScalarHead):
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
