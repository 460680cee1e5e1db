"""An agent with a head of the user's own."""

import dataclasses
from typing import TYPE_CHECKING, Annotated, ClassVar

from batch_rl.config import user_code
from batch_rl.config.registry import configurable
from batch_rl.fixed_replay.agents._base import FixedReplayAgent

if TYPE_CHECKING:
    from batch_rl.learning.heads import Head


@configurable("FixedReplayCustomAgent")
@dataclasses.dataclass(kw_only=True)
class FixedReplayCustomAgent(FixedReplayAgent):
    """docs/extending.md shows how to write `head`."""

    _td_loss_name: ClassVar[str] = "TDLoss"

    head: Annotated["Head", user_code.HEAD] = None  # type: ignore[assignment]

    @property
    def _user_parts(self) -> tuple[object, ...]:
        return (self.head, *self.penalties)

    def _head(self) -> "Head":
        return self.head
