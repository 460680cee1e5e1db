"""What the original's gin files name, and this code has no use for."""

import dataclasses
from pathlib import Path
from typing import Annotated

from batch_rl.config.registry import configurable
from batch_rl.util import kinds
from batch_rl.util.settings import Settings

ORIGINAL_CONFIGS = Path("batch_rl/fixed_replay/configs")  # Ours answer to these paths too.
ORIGINAL_ONLINE_CONFIGS = Path("batch_rl/baselines/configs")
RENAMED = {
    "Runner": "LoggedRunner",
    "WrappedLoggedPrioritizedReplayBuffer": "WrappedLoggedReplayBuffer",
}
# Importing these only registered gin names, and this package registers those instead.
DEAD_IMPORTS = frozenset(
    {
        "dopamine.agents.rainbow.rainbow_agent",
        "dopamine.discrete_domains.atari_lib",
        "dopamine.discrete_domains.gym_lib",
        "dopamine.discrete_domains.run_experiment",
        "dopamine.replay_memory.prioritized_replay_buffer",
        "gin.tf.external_configurables",
    }
)


@configurable("batch_rl.compat.gin_names.WrappedPrioritizedReplayBuffer")
@dataclasses.dataclass(kw_only=True)
class _PrioritizedBuffer(Settings):
    """The original's c51.gin binds it, though its offline agent never builds one."""

    replay_capacity: Annotated[int, kinds.POSITIVE_COUNT] = 1000000
    batch_size: Annotated[int, kinds.SIZE] = 32


@configurable("batch_rl.compat.gin_names.create_agent")
@dataclasses.dataclass(kw_only=True)
class _CreateAgent(Settings):
    """The original's gin files bind it, though --agent_name chooses the agent."""

    agent_name: Annotated[str, kinds.TEXT] = "rainbow"


UNUSED = (_PrioritizedBuffer, _CreateAgent)
