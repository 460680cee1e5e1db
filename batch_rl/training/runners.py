"""The runners: gin's names for a run's schedule, and the way to start one from Python."""

import copy
import dataclasses
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

from batch_rl.agents.continuous import ContinuousAgent
from batch_rl.agents.offline import FixedReplayAgent
from batch_rl.agents.online import OnlineAgent
from batch_rl.config import runners
from batch_rl.config.datasets import (
    TransitionDataset,
    WrappedFixedReplayBuffer,
    WrappedLoggedReplayBuffer,
)
from batch_rl.config.environments import Environment, GymEnvironment, bound_environment
from batch_rl.config.registry import configurable
from batch_rl.data.importers import cached_shards
from batch_rl.data.shards.episodes import Episode
from batch_rl.data.store import frame_cache
from batch_rl.training import starting
from batch_rl.training.jobs import AnyJob, Job, choose_seeds
from batch_rl.util import console, folders, kinds
from batch_rl.util.errors import BatchRLError
from batch_rl.util.folders import Location


@configurable("batch_rl.fixed_replay.run_experiment.FixedReplayRunner")
@dataclasses.dataclass(kw_only=True)
class FixedReplayRunner(runners.OfflineRunner):
    """Trains an agent on replay shards, in iterations."""

    command = "train"

    def run_experiment(
        self,
        agent: FixedReplayAgent,
        *,
        replay_dir: Location | Sequence[Episode] | None = None,
        replay_dirs: Sequence[Location] = (),
        base_dir: Location | None = None,
        environment: Environment | None = None,
        buffer: WrappedFixedReplayBuffer | None = None,
        seed: int | None = None,
        seeds: Iterable[int] | None = None,
        require_gpu: bool = False,
        cache_dir: Location | None = None,
        init_checkpoint_dir: Location | None = None,
        on_iteration: runners.OnIteration | None = None,
        quiet: bool = False,
    ) -> Path:
        """Starts or resumes a run, as `batch-rl train` does, and gives its folder.

        Args:
            agent: such as `FixedReplayQuantileAgent(minq_weight=4.0)`.
            replay_dir: a run of shards, as a folder or any fsspec URL. Or a list of `Episode`s.
            replay_dirs: in place of `replay_dir`, several datasets, of one game or of many.
            base_dir: for checkpoints and metrics. By default, a new folder under `runs/`.
            environment: where the agent is evaluated. By default, what gin binds.
            buffer: the batch size, and which rows to use. By default, what gin binds.
            seed: 0 by default.
            seeds: in place of `seed`. The folder then holds a run `seed_<n>` for each.
            require_gpu: refuse to train on a CPU.
            cache_dir: where loaded frames are kept. By default, `~/.cache/batch_rl`.
            init_checkpoint_dir: another run, whose newest weights a new run starts from.
            on_iteration: gets each line of metrics as a dict, and gives True to stop the run.
            quiet: print nothing but warnings.

        Raises:
            BatchRLError: the input is wrong, training diverged, or a signal stopped it.
        """
        cache = frame_cache.folder(cache_dir, "cache_dir")
        places = _one_or_several("replay_dir", replay_dir, replay_dirs)
        job = Job(
            agent=agent,
            runner=self,
            buffer=buffer or WrappedFixedReplayBuffer(),
            environment=environment or bound_environment(),
            datasets=tuple(_location_of(each, cache) for each in places),
            base_dir=folders.optional_local_path(base_dir, "base_dir"),
            seeds=choose_seeds(seed, seeds),
            require_gpu=require_gpu,
            cache_dir=cache,
            init_checkpoint_dir=None if init_checkpoint_dir is None else str(init_checkpoint_dir),
        )
        return _train(job, on_iteration, quiet)


@configurable("batch_rl.baselines.run_experiment.LoggedRunner")
@dataclasses.dataclass(kw_only=True)
class LoggedRunner(runners.OnlineRunner):
    """Trains an online agent, and records what it does. In gin, it is also called `Runner`."""

    command = "record"

    def run_experiment(
        self,
        agent: OnlineAgent,
        *,
        base_dir: Location | None = None,
        environment: Environment | None = None,
        buffer: WrappedLoggedReplayBuffer | None = None,
        seed: int = 0,
        seeds: Iterable[int] | None = None,
        require_gpu: bool = False,
        init_checkpoint_dir: Location | None = None,
        replay_dir: Location | Sequence[Episode] | None = None,
        on_iteration: runners.OnIteration | None = None,
        quiet: bool = False,
    ) -> Path:
        """Starts or resumes a run, as `batch-rl record` does, and gives its folder.

        Args:
            agent: such as `PQNAgent()`.
            base_dir: for checkpoints, metrics and shards, so it also serves as a `replay_dir`.
            environment: the game. By default, what gin binds.
            buffer: a DQN's replay. By default, what gin binds.
            seed: decides the initial weights, the games and the batches.
            seeds: in place of `seed`. The folder then holds a run `seed_<n>` for each.
            require_gpu: refuse to train on a CPU.
            init_checkpoint_dir: another run, whose newest weights a DQN starts from.
            replay_dir: offline data, from which a DQN draws a part of each batch.
            on_iteration: gets each line of metrics as a dict, and gives True to stop the run.
            quiet: print nothing but warnings.

        Raises:
            BatchRLError: the input is wrong, training diverged, or a signal stopped it.
        """
        cache = frame_cache.default_folder()
        job = Job(
            agent=agent,
            runner=self,
            buffer=buffer or WrappedLoggedReplayBuffer(),
            environment=environment or bound_environment(),
            base_dir=folders.optional_local_path(base_dir, "base_dir"),
            seeds=choose_seeds(seed or None, seeds),
            datasets=() if replay_dir is None else (_location_of(replay_dir, cache),),
            init_checkpoint_dir=None if init_checkpoint_dir is None else str(init_checkpoint_dir),
            require_gpu=require_gpu,
        )
        return _train(job, on_iteration, quiet)


@configurable("batch_rl.continuous.run_experiment.ContinuousRunner")
@dataclasses.dataclass(kw_only=True)
class ContinuousRunner(runners.OfflineRunner):
    """Trains an agent with continuous actions, in iterations."""

    command = "continuous"

    training_steps: Annotated[int, kinds.POSITIVE_COUNT] = 5000
    """Updates in an iteration."""
    evaluation_steps: Annotated[int, kinds.COUNT] = 10000
    max_steps_per_episode: Annotated[int, kinds.EPISODE_STEPS] = 1000
    num_emulators: Annotated[int, kinds.EMULATORS] = 10

    def run_experiment(
        self,
        agent: ContinuousAgent,
        *,
        dataset: Location | None = None,
        datasets: Sequence[Location] = (),
        base_dir: Location | None = None,
        environment: GymEnvironment | None = None,
        reading: TransitionDataset | None = None,
        seed: int | None = None,
        seeds: Iterable[int] | None = None,
        require_gpu: bool = False,
        init_checkpoint_dir: Location | None = None,
        on_iteration: runners.OnIteration | None = None,
        quiet: bool = False,
    ) -> Path:
        """Starts or resumes a run, as `batch-rl continuous` does, and gives its folder.

        Args:
            agent: such as `ContinuousCQLAgent()`. No D4RL task's config is applied for you.
            dataset: a D4RL file, a Minari dataset, or RLlib's JSON lines.
            datasets: in place of `dataset`, several of one environment.
            base_dir: for checkpoints and metrics. By default, a new folder under `runs/`.
            environment: where the agent is evaluated. By default, what gin binds.
            reading: the batch size, and how to read the dataset. By default, what gin binds.
            seed: 0 by default.
            seeds: in place of `seed`. The folder then holds a run `seed_<n>` for each.
            require_gpu: refuse to train on a CPU.
            init_checkpoint_dir: another run, whose newest weights a new run starts from.
            on_iteration: gets each line of metrics as a dict, and gives True to stop the run.
            quiet: print nothing but warnings.

        Raises:
            BatchRLError: the input is wrong, training diverged, or a signal stopped it.
        """
        places = _one_or_several("dataset", dataset, datasets)
        job = Job(
            agent=agent,
            runner=self,
            buffer=reading or TransitionDataset(),
            environment=environment or GymEnvironment(),
            datasets=tuple(str(folders.local_path(each, "dataset")) for each in places),
            init_checkpoint_dir=None if init_checkpoint_dir is None else str(init_checkpoint_dir),
            base_dir=folders.optional_local_path(base_dir, "base_dir"),
            seeds=choose_seeds(seed, seeds),
            require_gpu=require_gpu,
        )
        return _train(job, on_iteration, quiet)


def _one_or_several(name: str, one: Any, several: Sequence[Any]) -> Sequence[Any]:
    if (one is None) == (not several) or isinstance(several, str):
        raise BatchRLError(f"Give either {name}, or a list as {name}s.")
    return several if one is None else [one]


def _location_of(data: Location | Sequence[Episode], cache_dir: Path) -> str:
    if isinstance(data, str | os.PathLike):
        return os.fspath(data)
    return str(cached_shards.of_episodes(list(data), cache_dir))


def _train(job: AnyJob, on_iteration: runners.OnIteration | None, quiet: bool) -> Path:
    if on_iteration is not None:
        runner = copy.copy(job.runner)
        runner.on_iteration = on_iteration
        job = dataclasses.replace(job, runner=runner)
    with console.quiet(quiet):
        return starting.train(job) or job.base_dir or Path()
