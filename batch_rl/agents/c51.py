"""C51 (Bellemare et al. 2017): N logits over fixed returns, trained by cross-entropy."""

import dataclasses
from typing import Annotated

import numpy as np

from batch_rl.agents.offline import FixedReplayAgent
from batch_rl.backend import Tensor, ops
from batch_rl.config import parts
from batch_rl.config.registry import configurable
from batch_rl.learning import losses
from batch_rl.learning.context import Context
from batch_rl.learning.heads import Head
from batch_rl.util import kinds
from batch_rl.util.errors import BatchRLError


@dataclasses.dataclass(frozen=True)
class CategoricalHead(Head, kind="categorical"):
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
        return project(returns, ops.softmax(next_logits, axis=1), self.support)


def project(returns: Tensor, probabilities: Tensor, support: np.ndarray) -> Tensor:
    """Shares each return's probability between its two nearest atoms: Bellemare et al. 2017, eq. 7.

    Args:
        returns: [B, N]. They are clipped to the support.
        probabilities: [B, N], of those returns.
        support: [N], evenly spaced.
    """
    spacing = (support[-1] - support[0]) / (len(support) - 1)
    clipped = ops.clip(returns, support[0], support[-1])
    distance = ops.abs(clipped[:, None, :] - support[:, None]) / spacing  # [B, atom, return]
    return ops.sum(ops.relu(1 - distance) * probabilities[:, None, :], axis=2)


@configurable("batch_rl.fixed_replay.agents.rainbow_agent.FixedReplayRainbowAgent")
@dataclasses.dataclass(kw_only=True)
class FixedReplayRainbowAgent(FixedReplayAgent):
    """C51 (Bellemare et al. 2017), under Dopamine's name for it."""

    agent_name = "c51"
    label = "C51"
    td_loss_name = "CrossEntropyLoss"

    num_atoms: Annotated[int, kinds.ATOMS] = 51
    """C51's atoms, or HL-Gauss's bins."""
    vmin: Annotated[float | None, kinds.optional(kinds.NUMBER)] = None
    """The lowest atom, or the first bin's lower edge. None is `-vmax`."""
    vmax: Annotated[float, kinds.NUMBER] = 10.0
    """The highest atom, or the last bin's upper edge."""
    optimizer: parts.Optimizer = parts.default_adam(2.5e-4)

    def check(self) -> None:
        super().check()
        if self._vmin >= self.vmax:
            raise BatchRLError(
                f"{self.gin_name}.vmin ({self._vmin}) must be less than vmax ({self.vmax})."
            )

    @property
    def _vmin(self) -> float:
        return -self.vmax if self.vmin is None else self.vmin

    def build_head(self) -> Head:
        return CategoricalHead(self.num_atoms, self._vmin, self.vmax)
