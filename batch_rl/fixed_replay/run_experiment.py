"""The schedule of a run, and the way to start one from Python."""

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar

from batch_rl.compat.gin_names import Environment, bound_environment
from batch_rl.config.registry import configurable
from batch_rl.fixed_replay.agents._base import FixedReplayAgent
from batch_rl.fixed_replay.replay_memory.fixed_replay_buffer import WrappedFixedReplayBuffer
from batch_rl.launch.runner import OfflineRunner


@configurable("FixedReplayRunner")
@dataclasses.dataclass(kw_only=True)
class FixedReplayRunner(OfflineRunner):
    """Trains an agent on replay shards, in iterations. docs/gin.md explains each setting."""

    _command: ClassVar[str] = "train"

    def run_experiment(
        self,
        agent: FixedReplayAgent,
        *,
        replay_dir: str | os.PathLike[str],
        base_dir: str | os.PathLike[str] | None = None,
        environment: Environment | None = None,
        buffer: WrappedFixedReplayBuffer | None = None,
        seed: int | None = None,
        seeds: Iterable[int] | None = None,
        require_gpu: bool = False,
        cache_dir: str | os.PathLike[str] | None = None,
        init_checkpoint_dir: str | os.PathLike[str] | None = None,
    ) -> Path:
        """Starts or resumes a run, as `batch-rl train` does, and gives its folder.

        `environment` and `buffer` default to what gin binds, and `seed` to 0. With `seeds`, the
        folder holds a run `seed_<n>` for each.

        Raises:
            BatchRLError: the input is wrong, training diverged, or a signal stopped it.
        """
        from batch_rl.data.store import frame_cache
        from batch_rl.fixed_replay import _job, _training
        from batch_rl.launch import jobs
        from batch_rl.util import folders

        job = _job.Job(
            runner=self,
            agent=agent,
            environment=environment or bound_environment(),
            buffer=buffer or WrappedFixedReplayBuffer(),
            replay_dir=replay_dir,
            base_dir=None if base_dir is None else folders.local_path(base_dir, "base_dir"),
            cache_dir=frame_cache.folder(cache_dir, "cache_dir"),
            seeds=jobs.choose_seeds(seed, seeds),
            require_gpu=require_gpu,
            init_checkpoint_dir=None if init_checkpoint_dir is None else str(init_checkpoint_dir),
        )
        return _training.train(job)
