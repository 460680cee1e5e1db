"""C51, under Dopamine's name for it."""

import dataclasses
from typing import TYPE_CHECKING

from batch_rl.config.registry import configurable
from batch_rl.fixed_replay.agents._families import CategoricalAgent

if TYPE_CHECKING:
    from batch_rl.learning.heads import Head


@configurable("FixedReplayRainbowAgent")
@dataclasses.dataclass(kw_only=True)
class FixedReplayRainbowAgent(CategoricalAgent):
    """Bellemare et al. 2017."""

    def _head(self) -> "Head":
        from batch_rl.learning.heads import CategoricalHead

        return CategoricalHead(self.num_atoms, self._vmin, self.vmax)
