"""The runners: gin's names for a run's schedule, and the way to start one from Python."""

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from batch_rl.config import datasets, runners
from batch_rl.config.continuous_agent import ContinuousCQLAgent
from batch_rl.config.environments import Environment, GymEnvironment, bound_environment
from batch_rl.config.offline_agents import FixedReplayAgent
from batch_rl.config.online_agents import OnlineAgent
from batch_rl.config.registry import configurable
from batch_rl.data.store import frame_cache
from batch_rl.launch import training
from batch_rl.launch.jobs import Job, choose_seeds
from batch_rl.util import folders, kinds
from batch_rl.util.folders import Location


@configurable("batch_rl.fixed_replay.run_experiment.FixedReplayRunner")
@dataclasses.dataclass(kw_only=True)
class FixedReplayRunner(runners.OfflineRunner):
    """Trains an agent on replay shards, in iterations. docs/gin.md explains each setting."""

    command = "train"

    def run_experiment(
        self,
        agent: FixedReplayAgent,
        *,
        replay_dir: Location,
        base_dir: Location | None = None,
        environment: Environment | None = None,
        buffer: datasets.WrappedFixedReplayBuffer | None = None,
        seed: int | None = None,
        seeds: Iterable[int] | None = None,
        require_gpu: bool = False,
        cache_dir: Location | None = None,
        init_checkpoint_dir: Location | None = None,
    ) -> Path:
        """Starts or resumes a run, as `batch-rl train` does, and gives its folder.

        Args:
            agent: such as `FixedReplayQuantileAgent(minq_weight=4.0)`.
            replay_dir: a run of shards, as a folder or any fsspec URL.
            base_dir: for checkpoints and metrics. By default, a new folder under `runs/`.
            environment: where the agent is evaluated. By default, what gin binds.
            buffer: the batch size, and which rows to use. By default, what gin binds.
            seed: 0 by default.
            seeds: in place of `seed`. The folder then holds a run `seed_<n>` for each.
            require_gpu: refuse to train on a CPU.
            cache_dir: where loaded frames are kept. By default, `~/.cache/batch_rl`.
            init_checkpoint_dir: another run, whose newest weights a new run starts from.

        Raises:
            BatchRLError: the input is wrong, training diverged, or a signal stopped it.
        """
        job = Job(
            agent=agent,
            runner=self,
            buffer=buffer or datasets.WrappedFixedReplayBuffer(),
            environment=environment or bound_environment(),
            dataset=os.fspath(replay_dir),
            base_dir=folders.optional_local_path(base_dir, "base_dir"),
            seeds=choose_seeds(seed, seeds),
            require_gpu=require_gpu,
            cache_dir=frame_cache.folder(cache_dir, "cache_dir"),
            init_checkpoint_dir=None if init_checkpoint_dir is None else str(init_checkpoint_dir),
        )
        return training.train(job)


@configurable("batch_rl.baselines.run_experiment.LoggedRunner")
@dataclasses.dataclass(kw_only=True)
class LoggedRunner(runners.OnlineRunner):
    """Trains an online agent, and records what it does. docs/gin.md explains each setting."""

    command = "record"

    def run_experiment(
        self,
        agent: OnlineAgent,
        *,
        base_dir: Location | None = None,
        environment: Environment | None = None,
        buffer: datasets.WrappedLoggedReplayBuffer | None = None,
        seed: int = 0,
        seeds: Iterable[int] | None = None,
        require_gpu: bool = False,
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

        Raises:
            BatchRLError: the input is wrong, training diverged, or a signal stopped it.
        """
        job = Job(
            agent=agent,
            runner=self,
            buffer=buffer or datasets.WrappedLoggedReplayBuffer(),
            environment=environment or bound_environment(),
            base_dir=folders.optional_local_path(base_dir, "base_dir"),
            seeds=choose_seeds(seed or None, seeds),
            require_gpu=require_gpu,
        )
        return training.train(job)


@configurable("batch_rl.continuous.run_experiment.ContinuousRunner")
@dataclasses.dataclass(kw_only=True)
class ContinuousRunner(runners.OfflineRunner):
    """Here each training step is an update. docs/gin.md explains each setting."""

    command = "continuous"

    training_steps: Annotated[int, kinds.POSITIVE_COUNT] = 5000
    evaluation_steps: Annotated[int, kinds.COUNT] = 10000
    max_steps_per_episode: Annotated[int, kinds.EPISODE_STEPS] = 1000
    num_emulators: Annotated[int, kinds.EMULATORS] = 10

    def run_experiment(
        self,
        agent: ContinuousCQLAgent,
        *,
        dataset: Location,
        base_dir: Location | None = None,
        environment: GymEnvironment | None = None,
        reading: datasets.TransitionDataset | None = None,
        seed: int | None = None,
        seeds: Iterable[int] | None = None,
        require_gpu: bool = False,
    ) -> Path:
        """Starts or resumes a run, as `batch-rl continuous` does, and gives its folder.

        Args:
            agent: with all its settings. No D4RL task's config is applied for you.
            dataset: a D4RL file, a Minari dataset, or RLlib's JSON lines.
            base_dir: for checkpoints and metrics. By default, a new folder under `runs/`.
            environment: where the agent is evaluated. By default, what gin binds.
            reading: the batch size, and how to read the dataset. By default, what gin binds.
            seed: 0 by default.
            seeds: in place of `seed`. The folder then holds a run `seed_<n>` for each.
            require_gpu: refuse to train on a CPU.

        Raises:
            BatchRLError: the input is wrong, training diverged, or a signal stopped it.
        """
        job = Job(
            agent=agent,
            runner=self,
            buffer=reading or datasets.TransitionDataset(),
            environment=environment or GymEnvironment(),
            dataset=str(folders.local_path(dataset, "dataset")),
            base_dir=folders.optional_local_path(base_dir, "base_dir"),
            seeds=choose_seeds(seed, seeds),
            require_gpu=require_gpu,
        )
        return training.train(job)
