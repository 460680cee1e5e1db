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
from batch_rl.learning.networks import QNetwork
from batch_rl.util import seeding


class Actor(Protocol):
    """An online agent at work: it plays, and learns from what it plays."""

    state: Arrays

    @property
    def network(self) -> QNetwork | None: ...

    def start(self, seed: int, saved: Arrays | None) -> None: ...

    def advance(self, games: RecordedGames, step: int) -> dict[str, float]:
        """Plays from that step on. Gives its count of `updates`, and their metrics' sums."""


class EpsilonSchedule(NamedTuple):
    """Epsilon, by the step: constant, then falling in a straight line, then constant."""

    first: float
    last: float
    wait: int
    period: float

    def __call__(self, step: int) -> float:
        if self.period:
            fallen = min(max(step - self.wait, 0) / self.period, 1)
        else:
            fallen = 1 if step >= self.wait else 0
        return self.last + (self.first - self.last) * (1 - fallen)


class RandomActor:
    network = None

    def __init__(self) -> None:
        self.state: Arrays = {}

    def start(self, seed: int, saved: Arrays | None) -> None:
        """It has nothing to restore."""

    def advance(self, games: RecordedGames, step: int) -> dict[str, float]:
        games.step(np.zeros(len(games.view[0]), np.int32), epsilon=1.0)
        return {}


@dataclasses.dataclass
class Recording:
    """One seed's agent, and where its steps go."""

    actor: Actor
    recorder: Recorder
    earlier_shards: int  # Those that the run had written before this start.
    games: RecordedGames | None = None


@dataclasses.dataclass
class OnlineTrainer:
    recordings: dict[int, Recording]  # By seed.
    game: Game
    num_envs: int
    max_episode_steps: int
    steps_at_once: int  # In one call of an agent's `advance`.
    last_step: int

    def start(self, seed: int, saved: Mapping[str, np.ndarray] | None) -> None:
        self.recordings[seed].actor.start(seed, dict(saved) if saved else None)

    def snapshot(self, seed: int) -> dict[str, np.ndarray]:
        state = self.recordings[seed].actor.state
        return {name: np.asarray(tensor) for name, tensor in sorted(state.items())}

    def begin_iteration(self, iteration: int, poll: Callable[[], None]) -> None:
        """Episodes run on across iterations."""

    def advance(
        self, seeds: Sequence[int], start: int, stop: int
    ) -> Generator[list[list[Block]], None, None]:
        for step in range(start, stop, self.steps_at_once):
            yield [[self._play(seed, step, stop)] for seed in seeds]

    def _play(self, seed: int, step: int, stop: int) -> Block:
        recording = self.recordings[seed]
        if recording.games is None:
            # With the shards in the key, steps that a kill undid are not recorded twice over.
            key = step + recording.earlier_shards
            rng = seeding.generator(seed, seeding.Purpose.RECORDING, key)
            recording.games = RecordedGames(
                self.game, self.num_envs, self.max_episode_steps, recording.recorder, rng
            )
        recording.recorder.step = step + self.steps_at_once
        sums = recording.actor.advance(recording.games, step)
        if step + self.steps_at_once == stop:
            recording.recorder.finish_shard(cut=stop == self.last_step)
        return Block(self.steps_at_once, sums, recording.games.take_episodes())


@functools.lru_cache(maxsize=8)
def compiled_update(learner: Any, device: Device) -> Callable[..., Any]:
    return device.compile(learner.update)
