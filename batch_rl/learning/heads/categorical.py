"""Heads that give each action N logits over fixed returns, and train by cross-entropy."""

import dataclasses

import numpy as np

from batch_rl.backend import Tensor, ops
from batch_rl.learning import losses
from batch_rl.learning.context import Context
from batch_rl.learning.heads.base import Head


@dataclasses.dataclass(frozen=True)
class CategoricalHead(Head):
    """C51 (Bellemare et al. 2017)."""

    num_atoms: int
    vmin: float
    vmax: float

    @property
    def width(self) -> int:
        return self.num_atoms

    @property
    def support(self) -> np.ndarray:
        return np.linspace(self.vmin, self.vmax, self.num_atoms, dtype=np.float32)

    def q_values(self, distribution: Tensor) -> Tensor:
        return ops.sum(ops.softmax(distribution, axis=2) * self.support, axis=2)

    def td_loss(self, context: Context) -> Tensor:
        logits = losses.at_action(context.online.distribution, context.batch.action)
        return losses.cross_entropy(logits, self.target_probabilities(context))

    def target_probabilities(self, context: Context) -> Tensor:
        """The distribution of the Bellman target over the support, [B, N]."""
        batch = context.batch
        next_action = self.best_action(context.next_chooser)
        next_logits = losses.at_action(context.next_target.distribution, next_action)
        returns = batch.reward[:, None] + batch.discount[:, None] * self.support
        return losses.project(returns, ops.softmax(next_logits, axis=1), self.support)


@dataclasses.dataclass(frozen=True)
class HLGaussHead(CategoricalHead):
    """HL-Gauss (Farebrother et al. 2024): the scalar target, smeared over N bins."""

    sigma: float  # In bin widths.

    @property
    def edges(self) -> np.ndarray:
        return np.linspace(self.vmin, self.vmax, self.num_atoms + 1, dtype=np.float32)

    @property
    def support(self) -> np.ndarray:
        return np.asarray((self.edges[:-1] + self.edges[1:]) / 2)

    def target_probabilities(self, context: Context) -> Tensor:
        deviation = self.sigma * (self.vmax - self.vmin) / self.num_atoms
        return losses.gaussian_histogram(self.scalar_target(context), deviation, self.edges)
