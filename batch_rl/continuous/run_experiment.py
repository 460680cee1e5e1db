"""The data and the schedule of a continuous run, and the way to start one from Python."""

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, ClassVar

from batch_rl.compat.gin_names import GymEnvironment
from batch_rl.config.registry import Settings, configurable
from batch_rl.continuous.agent import ContinuousCQLAgent
from batch_rl.launch.runner import OfflineRunner
from batch_rl.util import kinds


@configurable("TransitionDataset")
@dataclasses.dataclass(kw_only=True)
class TransitionDataset(Settings):
    """How the dataset is to be read. docs/gin.md explains each setting."""

    _command: ClassVar[str] = "continuous"

    batch_size: Annotated[int, kinds.SIZE] = 256
    actions_are_normalized: Annotated[bool, kinds.BOOLEAN] = False
    time_limit: Annotated[int | None, kinds.optional(kinds.COUNT)] = None


@configurable("ContinuousRunner")
@dataclasses.dataclass(kw_only=True)
class ContinuousRunner(OfflineRunner):
    """Here each training step is an update. docs/gin.md explains each setting."""

    _command: ClassVar[str] = "continuous"

    training_steps: Annotated[int, kinds.POSITIVE_COUNT] = 5000
    evaluation_steps: Annotated[int, kinds.COUNT] = 10000
    max_steps_per_episode: Annotated[int, kinds.EPISODE_STEPS] = 1000
    num_emulators: Annotated[int, kinds.EMULATORS] = 10

    def run_experiment(
        self,
        agent: ContinuousCQLAgent,
        *,
        dataset: str | os.PathLike[str],
        base_dir: str | os.PathLike[str] | None = None,
        environment: GymEnvironment | None = None,
        reading: TransitionDataset | None = None,
        seed: int | None = None,
        seeds: Iterable[int] | None = None,
        require_gpu: bool = False,
    ) -> Path:
        """Starts or resumes a run, as `batch-rl continuous` does, and gives its folder.

        `environment` and `reading` default to what gin binds. No config is applied for you.

        Raises:
            BatchRLError: the input is wrong, training diverged, or a signal stopped it.
        """
        from batch_rl.continuous import _job, _training
        from batch_rl.launch import jobs
        from batch_rl.util import folders

        job = _job.Job(
            runner=self,
            agent=agent,
            environment=environment or GymEnvironment(),
            reading=reading or TransitionDataset(),
            dataset=folders.local_path(dataset, "dataset"),
            base_dir=None if base_dir is None else folders.local_path(base_dir, "base_dir"),
            seeds=jobs.choose_seeds(seed, seeds),
            require_gpu=require_gpu,
        )
        return _training.train(job)
