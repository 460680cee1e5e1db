"""Everything that one online training command asks for."""

import dataclasses
from collections.abc import Sequence
from typing import Self

from batch_rl.baselines.agents import _BY_NAME
from batch_rl.baselines.agents._base import OnlineAgent
from batch_rl.baselines.replay_memory.logged_replay_buffer import WrappedLoggedReplayBuffer
from batch_rl.baselines.run_experiment import LoggedRunner
from batch_rl.compat.gin_names import bound_environment
from batch_rl.config import gin_files as gin_reader
from batch_rl.config import registry
from batch_rl.launch import configuring
from batch_rl.launch.jobs import BaseJob
from batch_rl.util import folders
from batch_rl.util.errors import BatchRLError

_MOST_REPLAYED_STEPS = 100_000_000


@dataclasses.dataclass(frozen=True, kw_only=True)
class Job(BaseJob):
    runner: LoggedRunner
    agent: OnlineAgent
    buffer: WrappedLoggedReplayBuffer

    def settled(self) -> Self:
        """Checks the settings against each other, and fills in what they leave open."""
        if self.game is None:
            raise BatchRLError(
                "No game is bound. Add --gin_files=configs/baselines/pqn_atari.gin or another file "
                "from there, or bind atari_lib.create_atari_environment.game_name."
            )
        self.game.num_actions  # noqa: B018  It refuses continuous actions.
        at_once, capacity = self.agent._steps_at_once, self.buffer.replay_capacity
        if self.runner.training_steps < at_once:
            raise BatchRLError(
                f"LoggedRunner.training_steps ({self.runner.training_steps}) is less than the "
                f"{at_once:,} steps that {self.agent._gin_name} takes at once."
            )
        # Less might hold no transition, and the agent would never learn.
        least = at_once * (getattr(self.agent, "update_horizon", 0) + 4)
        if self.agent._replays and not least <= capacity <= _MOST_REPLAYED_STEPS:
            raise BatchRLError(
                f"WrappedLoggedReplayBuffer.replay_capacity must be from {least:,} to "
                f"{_MOST_REPLAYED_STEPS:,} for this agent, not {capacity:,}."
            )
        run_steps = self.runner.num_iterations * self.runner.training_steps
        return dataclasses.replace(self, agent=self.agent._settled(self.game, run_steps))

    @property
    def bindings(self) -> list[registry.Binding]:
        buffer = [self.buffer] * self.agent._replays
        return list(registry.bindings(self.agent, self.environment, self.runner, *buffer))

    def updates_through(self, iteration: int) -> int:
        """In steps. An iteration ends with the turn of the agent's that reaches its steps."""
        at_once = self.agent._steps_at_once
        return -(-(iteration + 1) * self.runner.training_steps // at_once) * at_once


def from_flags(
    *,
    gin_files: Sequence[str],
    gin_bindings: Sequence[str],
    agent_name: str | None = None,
    base_dir: str | None = None,
    seed: int = 0,
    require_gpu: bool = False,
) -> Job:
    run_path = None if base_dir is None else folders.local_path(base_dir, "--base_dir")
    statements = [*gin_reader.read_files(gin_files), *gin_reader.read_bindings(gin_bindings)]
    gin_reader.check_command(statements, "record")
    agent_class = configuring.agent_class(agent_name, statements, _BY_NAME) or _BY_NAME["dqn"]
    configuring.bind(statements)
    job = Job(
        runner=LoggedRunner(),
        agent=agent_class(),
        environment=bound_environment(),
        buffer=WrappedLoggedReplayBuffer(),
        base_dir=run_path,
        seeds=seed,
        require_gpu=require_gpu,
    ).settled()
    gin_reader.check_scopes_were_used(statements)
    configuring.mention_idle_bindings(job, statements)
    return job
