"""A job: everything that one training command asks for."""

import dataclasses
import functools
import operator
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Generic, Self, TypeAlias, TypeVar

from batch_rl.agents.base import Agent, OfflineAgent
from batch_rl.agents.continuous import ContinuousAgent
from batch_rl.agents.offline import FixedReplayAgent
from batch_rl.agents.online import OnlineAgent
from batch_rl.config import datasets, registry, runners
from batch_rl.config.environments import AtariEnvironment, Environment
from batch_rl.data.observations import ObservationSpec
from batch_rl.data.store import frame_cache
from batch_rl.envs.games import Game
from batch_rl.runs import code_identity
from batch_rl.util.errors import BatchRLError
from batch_rl.util.settings import Settings

_MAX_SEEDS = 64
_Agent = TypeVar("_Agent", bound=Agent, covariant=True)
_Runner = TypeVar("_Runner", bound=runners.Runner, covariant=True)
_Buffer = TypeVar("_Buffer", bound=Settings, covariant=True)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Job(Generic[_Agent, _Runner, _Buffer]):
    agent: _Agent
    runner: _Runner
    buffer: _Buffer
    environment: Environment
    datasets: tuple[str, ...] = ()  # Several make a mixture. An online job needs none.
    base_dir: Path | None = None  # None for a new folder under runs/.
    seeds: int | tuple[int, ...] = 0  # One run in `base_dir`, or a folder in it for each seed.
    require_gpu: bool = False
    cache_dir: Path = dataclasses.field(default_factory=frame_cache.default_folder)
    init_checkpoint_dir: str | None = None

    # What only `from_gin` knows.
    is_demo: bool = False  # No data was named, so the job has a built-in dataset.
    presets: tuple[str, ...] = ()  # The settings that a demo's or a D4RL task's config decided.
    has_original_config: bool = False  # True for the original's, whose code truncated the data.

    def __post_init__(self) -> None:
        for settings in (self.agent, self.runner, self.buffer, self.environment):
            settings.check()
        self.agent.check_length(self.end_of_iteration(self.runner.num_iterations - 1))
        seeds = (self.seeds,) if isinstance(self.seeds, int) else self.seeds
        if not 1 <= len(seeds) <= _MAX_SEEDS:
            raise BatchRLError(f"Give from 1 to {_MAX_SEEDS} seeds, not {len(seeds)}.")
        for seed in seeds:
            if seed < 0:
                raise BatchRLError(f"The seed must be 0 or more, not {seed}.")
            if seeds.count(seed) > 1:
                raise BatchRLError(f"Seed {seed} is given twice.")

    @functools.cached_property
    def game(self) -> Game | None:
        return self.environment.build()

    @property
    def game_of_each_dataset(self) -> tuple[str, ...] | None:
        """None unless there are several games. Then `game` is None."""
        return getattr(self.environment, "game_names", None)

    @property
    def games(self) -> list[Game]:
        names = dict.fromkeys(self.game_of_each_dataset or ())
        return list(filter(None, [self.game, *(self.in_game(name).game for name in names)]))

    def in_game(self, name: str) -> Self:
        """The job as it would be with only one of its games."""
        assert isinstance(self.environment, AtariEnvironment)
        one = dataclasses.replace(self.environment, game_name=name, game_names=None)
        return dataclasses.replace(self, environment=one)

    @property
    def bindings(self) -> list[registry.Binding]:
        """Every setting in force, as a run records them."""
        in_force: list[Any] = [self.agent, self.environment, self.runner]
        if self.agent.has_buffer:
            in_force.append(self.buffer.as_recorded())
        return list(registry.bindings(*in_force))

    @property
    def user_definitions(self) -> dict[str, list[Any]]:
        """By module, the user's classes and functions that the job's parts consist of."""
        sampler = getattr(self.buffer, "sampler", None)
        return code_identity.definitions([*self.agent.user_parts, sampler])

    @functools.cached_property
    def user_sources(self) -> dict[str, str | None]:
        """The text of each module of the user's that the job has a part from."""
        by_module = self.user_definitions
        return {name: code_identity.source(own[0]) for name, own in by_module.items()}

    @functools.cached_property
    def imported_sources(self) -> dict[str, str]:
        """The text of the user's other modules, which those import."""
        found: dict[str, str] = {}
        for own in self.user_definitions.values():
            found |= code_identity.imported_sources(own[0])
        return {name: text for name, text in found.items() if name not in self.user_sources}

    @functools.cached_property
    def code_identities(self) -> dict[str, str]:
        """For each of those modules, a hash that comments and layout do not change."""
        return {
            name: code_identity.of_source(text)
            if (text := self.user_sources[name])
            else code_identity.of_definitions(definitions)
            for name, definitions in self.user_definitions.items()
        }

    def end_of_iteration(self, iteration: int) -> int:
        """The global step at which an iteration ends: updates offline, and steps online."""
        return self.agent.global_step_after((iteration + 1) * self.runner.training_steps)

    def for_observations(self, spec: ObservationSpec) -> Self:
        """The job with the torso that such observations get."""
        return dataclasses.replace(self, agent=self.agent.for_observations(spec))


AnyJob: TypeAlias = Job[Agent, runners.Runner, Settings]
OfflineJob: TypeAlias = Job[OfflineAgent, runners.OfflineRunner, datasets.OfflineBuffer]
ReplayJob: TypeAlias = Job[
    FixedReplayAgent, runners.OfflineRunner, datasets.WrappedFixedReplayBuffer
]
OnlineJob: TypeAlias = Job[OnlineAgent, runners.OnlineRunner, datasets.WrappedLoggedReplayBuffer]
ContinuousJob: TypeAlias = Job[ContinuousAgent, runners.OfflineRunner, datasets.TransitionDataset]


def choose_seeds(seed: int | None, seeds: Iterable[int] | None) -> int | tuple[int, ...]:
    """Gives `Job.seeds`."""
    if seeds is None:
        return operator.index(seed or 0)
    if seed is not None:
        raise BatchRLError("Give either `seed` or `seeds`, not both.")
    return tuple(map(operator.index, seeds))
