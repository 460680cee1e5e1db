"""Q-learning by classification."""

import dataclasses
from typing import TYPE_CHECKING, Annotated

from batch_rl.config.registry import configurable
from batch_rl.fixed_replay.agents._families import CategoricalAgent
from batch_rl.util import kinds

if TYPE_CHECKING:
    from batch_rl.learning.heads import Head


@configurable("FixedReplayHLGaussAgent")
@dataclasses.dataclass(kw_only=True)
class FixedReplayHLGaussAgent(CategoricalAgent):
    """HL-Gauss (Farebrother et al. 2024). `num_atoms` counts its bins."""

    sigma: Annotated[float, kinds.POSITIVE] = 0.75

    def _head(self) -> "Head":
        from batch_rl.learning.heads import HLGaussHead

        return HLGaussHead(self.num_atoms, self._vmin, self.vmax, self.sigma)
