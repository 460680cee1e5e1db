"""HL-Gauss (Farebrother et al. 2024): C51's network, trained on a smoothed scalar target."""

import dataclasses
from typing import Annotated

import numpy as np

from batch_rl.agents.c51 import CategoricalHead, FixedReplayRainbowAgent
from batch_rl.backend import Tensor, ops
from batch_rl.config.registry import configurable
from batch_rl.learning.context import Context
from batch_rl.learning.heads import Head
from batch_rl.util import kinds


@dataclasses.dataclass(frozen=True)
class HLGaussHead(CategoricalHead, kind="hl_gauss"):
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
        return gaussian_histogram(self.scalar_target(context), deviation, self.edges)


def gaussian_histogram(mean: Tensor, deviation: float, edges: np.ndarray) -> Tensor:
    """A Gaussian's mass in each bin, renormalised: Farebrother et al. 2024, section 3.1.

    Args:
        mean: [B]. It is clipped to the edges, so that some mass always falls in the bins.
        deviation: the Gaussian's standard deviation.
        edges: [N + 1], of the bins.
    """
    clipped = ops.clip(mean, edges[0], edges[-1])[:, None]
    cumulative = ops.erf(ops.subtract(edges, clipped) / (2**0.5 * deviation))
    return (cumulative[:, 1:] - cumulative[:, :-1]) / (cumulative[:, -1:] - cumulative[:, :1])


@configurable("batch_rl.fixed_replay.agents.hl_gauss_agent.FixedReplayHLGaussAgent")
@dataclasses.dataclass(kw_only=True)
class FixedReplayHLGaussAgent(FixedReplayRainbowAgent):
    """HL-Gauss (Farebrother et al. 2024). `num_atoms` counts its bins."""

    agent_name = "hl_gauss"
    label = "HL-Gauss"

    sigma: Annotated[float, kinds.POSITIVE] = 0.75
    """The target's standard deviation, in bin widths."""

    def build_head(self) -> Head:
        return HLGaussHead(self.num_atoms, self._vmin, self.vmax, self.sigma)
