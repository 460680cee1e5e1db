"""Gin names that belong to Dopamine modules which no longer import."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, TypeAlias

import gin

from batch_rl.config import user_code
from batch_rl.config.registry import Settings, configurable
from batch_rl.util import kinds
from batch_rl.util.errors import BatchRLError

if TYPE_CHECKING:
    from batch_rl.envs.games import Game

ORIGINAL_CONFIGS = Path("batch_rl/fixed_replay/configs")  # Ours answer to that path too.
ORIGINAL_ONLINE_CONFIGS = Path("batch_rl/baselines/configs")
# Importing these only registered gin names, and those are registered here instead.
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


@configurable("dopamine.discrete_domains.atari_lib.create_atari_environment", shown_parts=2)
@dataclasses.dataclass(kw_only=True)
class AtariEnvironment(Settings):
    """The game that a run is evaluated in."""

    game_name: Annotated[str | None, kinds.optional(kinds.GAME)] = None
    sticky_actions: Annotated[bool, kinds.BOOLEAN] = True

    def _game(self) -> "Game | None":
        from batch_rl.envs import atari

        return atari.Game(self.game_name, self.sticky_actions) if self.game_name else None


@configurable("dopamine.discrete_domains.gym_lib.create_gym_environment", shown_parts=2)
@dataclasses.dataclass(kw_only=True)
class GymEnvironment(Settings):
    """A Gymnasium environment, in place of an Atari game."""

    environment_name: Annotated[str | None, kinds.optional(kinds.TEXT)] = None
    version: Annotated[str | None, kinds.optional(kinds.TEXT)] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.environment_name and self.version:  # One spelling, so that they are one run.
            self.environment_name, self.version = f"{self.environment_name}-{self.version}", None
        self._game()

    def _game(self) -> "Game | None":
        from batch_rl.envs import catalog, gyms

        if self.environment_name is None:
            return None
        game = catalog.find(user_code.register_environment(self.environment_name))
        if not isinstance(game, gyms.Game):
            raise BatchRLError(
                f"{game.name} is Atari's. Bind {AtariEnvironment._gin_name}.game_name."
            )
        return game


Environment: TypeAlias = AtariEnvironment | GymEnvironment


def bound_environment() -> Environment:
    """Gymnasium's wins, because every Atari config binds a game."""
    is_bound = gin.get_bindings(GymEnvironment).get("environment_name")
    return GymEnvironment() if is_bound else AtariEnvironment()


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
