"""Behaviour cloning."""

import dataclasses
from typing import TYPE_CHECKING, ClassVar

from batch_rl.config.registry import configurable
from batch_rl.fixed_replay.agents._base import FixedReplayAgent

if TYPE_CHECKING:
    from batch_rl.learning.heads import Head


@configurable("FixedReplayBCAgent")
@dataclasses.dataclass(kw_only=True)
class FixedReplayBCAgent(FixedReplayAgent):
    """Predicts the data's action, and ignores the rewards."""

    _td_loss_name: ClassVar[str] = "CrossEntropyLoss"

    def _head(self) -> "Head":
        from batch_rl.learning.heads import CloningHead

        return CloningHead()
