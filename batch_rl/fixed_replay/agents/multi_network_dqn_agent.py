"""Ensemble-DQN and REM over whole networks."""

import dataclasses
from typing import Annotated, ClassVar

from batch_rl.config.registry import configurable
from batch_rl.fixed_replay.agents._families import EnsembleAgent
from batch_rl.util import kinds


@configurable("FixedReplayMultiNetworkDQNAgent")
@dataclasses.dataclass(kw_only=True)
class FixedReplayMultiNetworkDQNAgent(EnsembleAgent):
    """Agarwal et al. 2020. Each member is a DQN's network."""

    _initializer: ClassVar[str] = "glorot"

    num_networks: Annotated[int, kinds.FEW] = 1

    @property
    def _num_members(self) -> int:
        return self.num_networks

    @property
    def _num_towers(self) -> int:
        return self.num_networks
