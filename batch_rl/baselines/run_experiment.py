"""The schedule of an online run, and the way to start one from Python."""

import dataclasses
import os
from pathlib import Path
from typing import Annotated, ClassVar

from batch_rl.baselines.agents._base import OnlineAgent
from batch_rl.baselines.replay_memory.logged_replay_buffer import WrappedLoggedReplayBuffer
from batch_rl.compat.gin_names import Environment, bound_environment
from batch_rl.config.registry import Role, configurable
from batch_rl.launch.runner import Runner
from batch_rl.util import kinds


@configurable("LoggedRunner")
@dataclasses.dataclass(kw_only=True)
class LoggedRunner(Runner):
    """Trains an online agent, and records what it does. docs/gin.md explains each setting."""

    _command: ClassVar[str] = "record"
    _other_names: ClassVar[tuple[str, ...]] = ("Runner",)

    rows_per_shard: Annotated[int, kinds.POSITIVE_COUNT, Role.MAY_CHANGE] = 1000000

    def run_experiment(
        self,
        agent: OnlineAgent,
        *,
        base_dir: str | os.PathLike[str] | None = None,
        environment: Environment | None = None,
        buffer: WrappedLoggedReplayBuffer | None = None,
        seed: int = 0,
        require_gpu: bool = False,
    ) -> Path:
        """Starts or resumes a run, as `batch-rl record` does. Its folder is also a `replay_dir`.

        `environment` and `buffer` default to what gin binds.

        Raises:
            BatchRLError: the input is wrong, training diverged, or a signal stopped it.
        """
        from batch_rl.baselines import _job, _training
        from batch_rl.launch import jobs
        from batch_rl.util import folders

        job = _job.Job(
            runner=self,
            agent=agent,
            environment=environment or bound_environment(),
            buffer=buffer or WrappedLoggedReplayBuffer(),
            base_dir=None if base_dir is None else folders.local_path(base_dir, "base_dir"),
            seeds=jobs.choose_seeds(seed, None),
            require_gpu=require_gpu,
        )
        return _training.train(job.settled())
