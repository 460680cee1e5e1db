"""The agent for a user's own head."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Annotated, Any

from batch_rl.agents.offline import FixedReplayAgent
from batch_rl.config import user_code
from batch_rl.config.registry import configurable
from batch_rl.learning.heads import Head


@configurable("batch_rl.fixed_replay.agents.custom_agent.FixedReplayCustomAgent")
@dataclasses.dataclass(kw_only=True)
class FixedReplayCustomAgent(FixedReplayAgent):
    """An agent with a head of your own. docs/extending.md shows how to write one."""

    agent_name = "custom"
    label = "Custom"

    head: Annotated[Head, user_code.HEAD] = None  # type: ignore[assignment]
    """Your own: see docs/extending.md#a-head."""

    @classmethod
    def label_for(cls, settings: Mapping[str, Any]) -> str:
        """Its head's name: '@my_heads.ExpectileHead()' gives 'Expectile'."""
        head = re.match(r"@?(\w+[./])*(\w+)", str(settings.get("head", "")))
        return (head[2].removesuffix("Head") or head[2]) if head else cls.label

    def build_head(self) -> Head:
        return self.head

    @property
    def user_parts(self) -> tuple[object, ...]:
        return (self.head, *super().user_parts)
