"""Lets an agent play and learn, and records all that it does.

A shard ends with each iteration, just before its checkpoint, so a kill sets both back alike.
An emulator cannot be saved, so a resumed run begins new episodes.
"""

import dataclasses
import functools
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from batch_rl.backend import Device
from batch_rl.data.writing.recorder import Recorder
from batch_rl.envs.games import Game
from batch_rl.envs.recording import RecordedGames
from batch_rl.experiment.trainer import Block
from batch_rl.learning.arrays import Arrays
from batch_rl.util import seeding


class Agent(Protocol):
    state: Arrays

    def start(self, seed: int, saved: Arrays | None) -> None: ...

    def advance(self, games: RecordedGames, step: int) -> dict[str, float]:
        """Plays from that step on. Gives its count of `updates`, and their metrics' sums."""


class Exploration(NamedTuple):
    """Epsilon, by the step: constant, then falling in a straight line, then constant."""

    first: float
    last: float
    wait: int
    period: float

    def __call__(self, step: int) -> float:
        fallen = (
            min(max(step - self.wait, 0) / self.period, 1) if self.period else step >= self.wait
        )
        return self.last + (self.first - self.last) * (1 - fallen)


class RandomPlay:
    def __init__(self) -> None:
        self.state: Arrays = {}

    def start(self, seed: int, saved: Arrays | None) -> None:
        """It has nothing to restore."""

    def advance(self, games: RecordedGames, step: int) -> dict[str, float]:
        games.step(np.zeros(len(games.view[0]), np.int32), epsilon=1.0)
        return {}


@dataclasses.dataclass
class OnlineTrainer:
    agent: Agent
    game: Game
    recorder: Recorder
    num_envs: int
    max_episode_steps: int
    steps_at_once: int  # In one call of the agent's `advance`.
    last_step: int
    earlier_shards: int
    _games: RecordedGames | None = None

    def start(self, seed: int, saved: Mapping[str, np.ndarray] | None) -> None:
        self.agent.start(seed, dict(saved) if saved else None)

    def snapshot(self, seed: int) -> dict[str, np.ndarray]:
        return {name: np.asarray(tensor) for name, tensor in sorted(self.agent.state.items())}

    def begin_iteration(self, iteration: int, poll: Callable[[], None]) -> None:
        """Episodes run on across iterations."""

    def advance(
        self, seeds: Sequence[int], start: int, stop: int
    ) -> Generator[list[list[Block]], None, None]:
        if not self._games:
            # With the shards in the key, steps that a kill undid are not recorded twice over.
            key = start + self.earlier_shards
            rng = seeding.generator(seeds[0], seeding.Purpose.RECORDING, key)
            self._games = RecordedGames(
                self.game, self.num_envs, self.max_episode_steps, self.recorder, rng
            )
        for step in range(start, stop, self.steps_at_once):
            sums = self.agent.advance(self._games, step)
            if step + self.steps_at_once == stop:
                self.recorder.finish_shard(cut=stop == self.last_step)
            yield [[Block(self.steps_at_once, sums, self._games.take_episodes())]]


@functools.lru_cache(maxsize=8)
def compiled_update(learner: Any, device: Device) -> Callable[..., Any]:
    return device.compile(learner.update)
