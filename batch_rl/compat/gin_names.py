"""Gin names that belong to Dopamine modules which no longer import."""

import dataclasses
from pathlib import Path
from typing import Annotated, ClassVar

from batch_rl.settings import kinds
from batch_rl.settings.base import Settings, configurable

ORIGINAL_CONFIGS = Path("batch_rl/fixed_replay/configs")  # Ours answer to that path too.
# Importing these only registered gin names, and those are registered here instead.
DEAD_IMPORTS = frozenset(
    {
        "dopamine.agents.rainbow.rainbow_agent",
        "dopamine.discrete_domains.atari_lib",
        "dopamine.discrete_domains.run_experiment",
        "dopamine.replay_memory.prioritized_replay_buffer",
        "gin.tf.external_configurables",
    }
)


@configurable("dopamine.discrete_domains.atari_lib.create_atari_environment", shown_parts=2)
@dataclasses.dataclass(kw_only=True)
class AtariEnvironment(Settings):
    """The game that a run is evaluated in."""

    game_name: Annotated[str | None, kinds.optional(kinds.GAME)] = None
    sticky_actions: Annotated[bool, kinds.BOOLEAN] = True


@configurable("WrappedPrioritizedReplayBuffer")
@dataclasses.dataclass(kw_only=True)
class _PrioritizedBuffer(Settings):
    """The original's c51.gin binds it, though its offline agent never builds one."""

    _is_idle: ClassVar[bool] = True

    replay_capacity: Annotated[int, kinds.POSITIVE_COUNT] = 1000000
    batch_size: Annotated[int, kinds.SIZE] = 32


@configurable("create_agent")
@dataclasses.dataclass(kw_only=True)
class _CreateAgent(Settings):
    """Likewise. --agent_name chooses the agent."""

    _is_idle: ClassVar[bool] = True

    agent_name: Annotated[str, kinds.TEXT] = "rainbow"
