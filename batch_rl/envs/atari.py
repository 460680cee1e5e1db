"""Atari, preprocessed as it was when the DQN Replay Dataset was recorded."""

import dataclasses
import functools
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import ale_py
import numpy as np
from ale_py import roms
from ale_py.vector_env import AtariVectorEnv

from batch_rl.data.observations import ObservationSpec
from batch_rl.envs.games import Step
from batch_rl.util import allocation
from batch_rl.util.errors import BatchRLError, did_you_mean

SPEC = ObservationSpec((84, 84), "uint8", stack=4)
FRAME_SKIP = 4
SCREEN_SHAPE = (210, 160)
STICKY_PROBABILITY = 0.25
# ale-py ships these ROMs but exits the process on loading them: they need two players.
_UNPLAYABLE = {"combat", "joust", "maze_craze", "warlords"}
# ale-py's ROMs of these games are not those that recorded the DQN Replay Dataset.
RECORDED_WITH_ANOTHER_ROM = {
    "Amidar", "Assault", "Atlantis", "BankHeist", "BattleZone", "Berzerk", "Carnival", "Centipede",
    "DemonAttack", "DoubleDunk", "Gopher", "Gravitar", "IceHockey", "Krull", "KungFuMaster",
    "MsPacman", "NameThisGame", "Pitfall", "Pooyan", "Riverraid", "RoadRunner", "Skiing",
    "SpaceInvaders", "Tennis", "Tutankham", "Venture", "VideoPinball", "WizardOfWor", "YarsRevenge",
}  # fmt: skip

ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)


@functools.cache
def _roms_by_game() -> dict[str, str]:
    playable = set(roms.get_all_rom_ids()) - _UNPLAYABLE
    return {rom.title().replace("_", ""): rom for rom in playable}


def find_game(name: str) -> str | None:
    """The dataset's spelling of a game: 'ms_pacman' and 'MsPacman' give 'MsPacman'."""
    wanted = name.replace("_", "").lower()
    return next((game for game in _roms_by_game() if game.lower() == wanted), None)


def without_decoration(name: str) -> str:
    """Gymnasium's 'ALE/Pong-v5' and 'PongNoFrameskip-v4' give 'Pong'."""
    return name.removeprefix("ALE/").partition("-")[0].removesuffix("NoFrameskip")


def another_rom_warning(game: str) -> str:
    return (
        f"ale-py's ROM of {game} is not the one that recorded the DQN Replay Dataset, so scores on "
        "that data may not compare with published ones."
    )


@dataclasses.dataclass(frozen=True)
class Game:
    name: str
    sticky_actions: bool = True
    clips_rewards: ClassVar[bool] = True
    spec: ClassVar[ObservationSpec] = SPEC
    steps_per_second: ClassVar[float] = 60 // FRAME_SKIP  # The console's own pace.

    @classmethod
    def named(cls, name: str, sticky_actions: bool = True) -> Self:
        if game := find_game(name):
            return cls(game, sticky_actions)
        hint = did_you_mean(without_decoration(name), _roms_by_game())
        raise BatchRLError(f"Unknown game {name!r}.{hint}")

    @functools.cached_property
    def action_names(self) -> list[str]:
        return [action.name for action in self.bare_emulator().getMinimalActionSet()]

    def bare_emulator(self) -> ale_py.ALEInterface:
        """It plays one frame at a time, without sticky actions or preprocessing."""
        emulator = ale_py.ALEInterface()
        emulator.setFloat("repeat_action_probability", 0.0)
        emulator.loadROM(str(self._rom))
        return emulator

    @property
    def num_actions(self) -> int:
        return len(self.action_names)

    @property
    def facts(self) -> dict[str, Any]:
        """ALE tells ROMs apart by their MD5."""
        digest = hashlib.md5(self._rom.read_bytes(), usedforsecurity=False).hexdigest()
        return {"game": self.name, "rom_md5": digest, "sticky_actions": self.sticky_actions}

    def start(self, seeds: np.ndarray, max_episode_steps: int) -> "Emulators":
        return Emulators(self, seeds, max_episode_steps)

    def screens(self, actions: Sequence[Any], seeds: np.ndarray) -> Iterator[np.ndarray]:
        emulator = Emulators(self, seeds, len(actions), full_screen=True)
        observation = emulator.first_observation
        for action in actions:
            yield observation[0, ..., -1]
            observation = emulator.step(np.array([action])).observation

    @property
    def rom_id(self) -> str:
        return _roms_by_game()[self.name]

    @property
    def _rom(self) -> Path:
        return Path(str(roms.get_rom_path(self.rom_id)))


class Emulators:
    def __init__(
        self, game: Game, seeds: np.ndarray, max_episode_steps: int, *, full_screen: bool = False
    ) -> None:
        """With `full_screen`, observations are the colour screen: [n, 210, 160, 3, stack]."""
        height, width = SCREEN_SHAPE if full_screen else SPEC.shape
        self._env = AtariVectorEnv(
            game.rom_id,
            len(seeds),
            num_threads=min(len(seeds), allocation.cores()),
            max_num_frames_per_episode=max_episode_steps * FRAME_SKIP,
            repeat_action_probability=STICKY_PROBABILITY if game.sticky_actions else 0.0,
            full_action_space=False,
            img_height=height,
            img_width=width,
            grayscale=not full_screen,
            stack_num=SPEC.stack,
            frameskip=FRAME_SKIP,
            maxpool=True,
            noop_max=0,
            episodic_life=False,
            reward_clipping=False,
            use_fire_reset=False,
        )
        stacks: np.ndarray = self._env.reset(seed=seeds)[0]
        self.first_observation = np.moveaxis(stacks, 1, -1)
        self._needs_reset = np.zeros(len(seeds), bool)

    def step(self, actions: np.ndarray) -> Step:
        stacks, reward, game_over, is_cut, _ = self._env.step(actions.astype(np.int32))
        was_reset, self._needs_reset = self._needs_reset, game_over | is_cut
        return Step(np.moveaxis(stacks, 1, -1), reward, game_over, self._needs_reset, was_reset)
