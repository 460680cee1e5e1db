"""Ensemble-DQN and REM."""

import dataclasses
from typing import Annotated

from batch_rl.config.registry import configurable
from batch_rl.fixed_replay.agents._families import EnsembleAgent
from batch_rl.util import kinds


@configurable("FixedReplayMultiHeadDQNAgent")
@dataclasses.dataclass(kw_only=True)
class FixedReplayMultiHeadDQNAgent(EnsembleAgent):
    """Agarwal et al. 2020. With `transform_strategy='STOCHASTIC'`, it is REM."""

    num_heads: Annotated[int, kinds.SIZE] = 200

    @property
    def _num_members(self) -> int:
        return self.num_heads
