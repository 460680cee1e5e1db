"""What Atari and Gymnasium have in common here. An environment of either is a game."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from batch_rl.data.observations import ObservationSpec


class Step(NamedTuple):
    observation: np.ndarray
    reward: np.ndarray  # Raw, not clipped.
    game_over: np.ndarray
    episode_over: np.ndarray  # Game over, or cut at the step limit.
    was_reset: np.ndarray  # The action was ignored, and the observation begins an episode.


class Emulators(Protocol):
    """Parallel games, one for each seed. A game that ends spends its next step on a reset."""

    first_observation: np.ndarray

    def step(self, actions: np.ndarray) -> Step: ...


class Game(Protocol):
    clips_rewards: ClassVar[bool]  # For learning. Scores are always raw.

    @property
    def name(self) -> str: ...

    @property
    def spec(self) -> ObservationSpec: ...

    @property
    def num_actions(self) -> int: ...

    @property
    def action_names(self) -> list[str]: ...

    @property
    def steps_per_second(self) -> float:
        """In a video."""

    @property
    def facts(self) -> dict[str, Any]:
        """What a recording's manifest says of it."""

    def start(self, seeds: np.ndarray, max_episode_steps: int) -> Emulators: ...

    def screens(self, actions: Sequence[Any], seeds: np.ndarray) -> Iterator[np.ndarray]:
        """The colour picture at each action. The same seed gives the same game."""


def draw_seeds(rng: np.random.Generator, count: int) -> np.ndarray:
    return rng.integers(2**31 - 1, size=count)
