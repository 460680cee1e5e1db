"""Everything that one continuous training command asks for."""

import dataclasses
from pathlib import Path
from typing import ClassVar

from batch_rl.config import registry
from batch_rl.continuous.agent import ContinuousCQLAgent
from batch_rl.continuous.run_experiment import ContinuousRunner, TransitionDataset
from batch_rl.envs import gyms
from batch_rl.launch.jobs import BaseJob
from batch_rl.util.errors import BatchRLError


@dataclasses.dataclass(frozen=True, kw_only=True)
class Job(BaseJob):
    runner: ContinuousRunner
    agent: ContinuousCQLAgent
    reading: TransitionDataset
    dataset: Path
    demo: bool | None = None  # Then the dataset is recorded if it is missing.
    published: tuple[str, ...] = ()  # The settings that a D4RL name's own config decided.
    data_flag: ClassVar[str] = "--dataset"

    @property
    def simulator(self) -> gyms.Game | None:
        if self.game is None or isinstance(self.game, gyms.Game):
            return self.game
        raise BatchRLError(f"{self.game.name} has no continuous actions.")

    @property
    def bindings(self) -> list[registry.Binding]:
        return list(registry.bindings(self.agent, self.environment, self.runner, self.reading))

    def updates_through(self, iteration: int) -> int:
        return (iteration + 1) * self.runner.training_steps
