"""Everything that one offline training command asks for."""

import dataclasses
import functools
from pathlib import Path
from typing import Self

from batch_rl.config import registry, user_code
from batch_rl.data.subsets.rules import Share
from batch_rl.fixed_replay._demo import Demo
from batch_rl.fixed_replay.agents import torsos
from batch_rl.fixed_replay.agents._base import FixedReplayAgent
from batch_rl.fixed_replay.replay_memory.fixed_replay_buffer import WrappedFixedReplayBuffer
from batch_rl.fixed_replay.run_experiment import FixedReplayRunner
from batch_rl.launch.jobs import BaseJob
from batch_rl.util import folders
from batch_rl.util.errors import BatchRLError


@dataclasses.dataclass(frozen=True, kw_only=True)
class Job(BaseJob):
    runner: FixedReplayRunner
    agent: FixedReplayAgent
    buffer: WrappedFixedReplayBuffer
    replay_dir: folders.Location
    cache_dir: Path
    demo: Demo | None = None
    has_original_config: bool = False  # Then its author may expect a share of the data.

    def __post_init__(self) -> None:
        if self.game is None and (self.runner.evaluation_steps or self.demo):
            raise BatchRLError(
                "No game is bound. Add --gin_files=configs/quantile_pong.gin, or bind "
                "atari_lib.create_atari_environment.game_name or "
                "gym_lib.create_gym_environment.environment_name. Data of no game trains with "
                "configs/quantile_own_data.gin."
            )
        if self.runner.training_steps < self.agent.update_period:
            raise BatchRLError(
                f"FixedReplayRunner.training_steps ({self.runner.training_steps}) is less than "
                f"update_period ({self.agent.update_period}), the steps that one update stands for."
            )
        super().__post_init__()

    def with_share(self, share: Share) -> Self:
        """States what the bindings left to the data, so that the run records what it used."""
        buffer = dataclasses.replace(
            self.buffer,
            data_fraction=share.fraction,
            data_rule=share.rows_rule,
            data_seed=share.seed,
        )
        return dataclasses.replace(self, buffer=buffer)

    def for_observations(self, shape: tuple[int, ...]) -> Self:
        """Likewise for the torso."""
        if shape[1:]:
            return self
        agent = dataclasses.replace(self.agent, torso=torsos.for_vectors(self.agent.torso))
        return dataclasses.replace(self, agent=agent)

    @property
    def bindings(self) -> list[registry.Binding]:
        of_demo = [self.demo.recording] if self.demo else []
        return list(
            registry.bindings(self.agent, self.environment, self.runner, self.buffer, *of_demo)
        )

    @functools.cached_property
    def user_sources(self) -> dict[str, str | None]:
        return {name: user_code.source(name) for name in user_code.modules(self.agent._user_parts)}

    def updates_through(self, iteration: int) -> int:
        """As in Dopamine, an update falls on every agent step that `update_period` divides."""
        agent_steps = (iteration + 1) * self.runner.training_steps
        return -(-agent_steps // self.agent.update_period)
