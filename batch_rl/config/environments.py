"""The game that a run plays, under Dopamine's gin names."""

import dataclasses
from typing import Annotated, TypeAlias

import gin

from batch_rl.config import user_code
from batch_rl.config.registry import configurable
from batch_rl.envs import atari, catalog, gyms, minatar
from batch_rl.envs.games import Game
from batch_rl.util import kinds, renamed_games
from batch_rl.util.errors import BatchRLError
from batch_rl.util.settings import Settings


def _atari_name(name: str) -> str:
    game = catalog.find(name)
    if not isinstance(game, atari.Game):
        raise BatchRLError(
            f"{name} is not an Atari game. Bind gym_lib.create_gym_environment.environment_name."
        )
    return game.name


def _any_name(name: str) -> str:
    is_imported_later = ":" in name
    return name if is_imported_later else catalog.find(name).name


_ATARI_GAME = kinds.Kind("a game's name, such as 'Pong'", kinds.TEXT.accepts, _atari_name)
_ATARI_GAMES = kinds.Kind(
    "a list of games' names, such as ['Pong', 'Breakout']",
    lambda value: (
        isinstance(value, list | tuple) and bool(value) and all(map(kinds.TEXT.accepts, value))
    ),
    lambda value: tuple(map(_atari_name, value)),
)
ANY_GAME = dataclasses.replace(_ATARI_GAME, normalize=_any_name)


@configurable(
    "dopamine.discrete_domains.atari_lib.create_atari_environment",
    gin_name="atari_lib.create_atari_environment",
)
@dataclasses.dataclass(kw_only=True)
class AtariEnvironment(Settings):
    """The Atari game that a run is evaluated in."""

    game_name: Annotated[str | None, kinds.optional(_ATARI_GAME)] = None
    """As the dataset spells it: 'Pong', 'MsPacman'. With None, a run that evaluates takes the
    game that its data names."""
    game_names: Annotated[tuple[str, ...] | None, kinds.optional(_ATARI_GAMES)] = None
    """The game of each of `replay_dirs`, in place of `game_name`: see docs/multi-game.md. None
    takes them from the data."""
    sticky_actions: Annotated[bool, kinds.BOOLEAN] = True
    """Each frame repeats the previous action with probability 0.25."""
    rom: Annotated[str | None, kinds.optional(kinds.one_of("ale-py", "atari-py"))] = None
    """None takes the one that recorded the data: see docs/data.md#roms."""

    def check(self) -> None:
        if self.game_names:  # One spelling, so that they are one run.
            first, *others = dict.fromkeys(self.game_names)
            self.game_name, self.game_names = (None, self.game_names) if others else (first, None)

    def build(self) -> atari.Game | None:
        """Internal."""
        if not self.game_name:
            return None
        game = atari.Game(self.game_name, self.sticky_actions)
        if self.rom == "atari-py":
            game = game.with_dataset_rom()
        return dataclasses.replace(game, rom_md5=game.facts["rom_md5"]) if self.rom else game


@configurable(
    "dopamine.discrete_domains.gym_lib.create_gym_environment",
    gin_name="gym_lib.create_gym_environment",
)
@dataclasses.dataclass(kw_only=True)
class GymEnvironment(Settings):
    """A Gymnasium environment or a MinAtar game, in place of an Atari game."""

    environment_name: Annotated[str | None, kinds.optional(kinds.TEXT)] = None
    """A Gymnasium ID or 'module:ID' (docs/own-game.md), a MinAtar game (docs/minatar.md#the-games),
    or a D4RL name (docs/d4rl.md#names)."""
    version: Annotated[str | None, kinds.optional(kinds.TEXT)] = None
    """As in Dopamine: with 'v1', the name is 'CartPole'."""
    frame_stack: Annotated[int | None, kinds.optional(kinds.STACK)] = None
    """How many images make a state. None is the data's, or else 4 for pixels and 1 for booleans."""

    def check(self) -> None:
        if self.environment_name and self.version:  # One spelling, so that they are one run.
            self.environment_name, self.version = f"{self.environment_name}-{self.version}", None
        if self.environment_name:
            self.environment_name = renamed_games.current_name(self.environment_name)
        self.build()

    def build(self) -> Game | None:
        """Internal."""
        if self.environment_name is None:
            return None
        game = catalog.find(user_code.register_environment(self.environment_name))
        if isinstance(game, atari.Game):
            raise BatchRLError(
                f"{game.name} is Atari's. Bind {AtariEnvironment.gin_name}.game_name."
            )
        if isinstance(game, minatar.Game):
            minatar.require_extra()
        if isinstance(game, gyms.Game):
            game = dataclasses.replace(game, frame_stack=self.frame_stack)
        if self.frame_stack and game.spec.stack != self.frame_stack:
            raise BatchRLError(
                f"{self.gin_name}.frame_stack is for Gymnasium's images. {game.name}'s "
                "observations are never stacked."
            )
        return game


Environment: TypeAlias = AtariEnvironment | GymEnvironment


def bound_environment() -> Environment:
    """The one that gin binds. Gymnasium's wins, because every Atari config binds a game."""
    is_bound = gin.get_bindings(GymEnvironment).get("environment_name")
    return GymEnvironment() if is_bound else AtariEnvironment()
