"""Everything that one training command asks for."""

import dataclasses
import functools
import operator
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from batch_rl._errors import BatchRLError
from batch_rl.compat.gin_names import AtariEnvironment
from batch_rl.data import folders
from batch_rl.data.rules import Share
from batch_rl.envs import atari
from batch_rl.fixed_replay._demo import Demo
from batch_rl.fixed_replay.agents._base import FixedReplayAgent
from batch_rl.fixed_replay.replay_memory.fixed_replay_buffer import WrappedFixedReplayBuffer
from batch_rl.fixed_replay.run_experiment import FixedReplayRunner
from batch_rl.settings import base, user_code

_MOST_SEEDS = 64


def choose_seeds(seed: int | None, seeds: Iterable[int] | None) -> int | tuple[int, ...]:
    if seeds is None:
        return operator.index(seed or 0)
    if seed is not None:
        raise BatchRLError("Give either --seed or --seeds, not both.")
    return tuple(map(operator.index, seeds))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Job:
    runner: FixedReplayRunner
    agent: FixedReplayAgent
    environment: AtariEnvironment
    buffer: WrappedFixedReplayBuffer
    replay_dir: folders.Location
    base_dir: Path | None
    cache_dir: Path
    seeds: int | tuple[int, ...]  # One run in `base_dir`, or a folder in it for each.
    require_gpu: bool
    init_checkpoint_dir: str | None = None
    demo: Demo | None = None
    has_original_config: bool = False  # Then its author may expect a share of the data.

    def __post_init__(self) -> None:
        if self.environment.game_name is None and (self.runner.evaluation_steps or self.demo):
            raise BatchRLError(
                "No game is bound. Add --gin_files=configs/quantile_pong.gin, or bind "
                "atari_lib.create_atari_environment.game_name. Data of no Atari game trains with "
                "configs/quantile_own_data.gin."
            )
        if self.runner.training_steps < self.agent.update_period:
            raise BatchRLError(
                f"FixedReplayRunner.training_steps ({self.runner.training_steps}) is less than "
                f"update_period ({self.agent.update_period}), the steps that one update stands for."
            )
        seeds = (self.seeds,) if isinstance(self.seeds, int) else self.seeds
        if not 1 <= len(seeds) <= _MOST_SEEDS:
            raise BatchRLError(f"Give from 1 to {_MOST_SEEDS} seeds, not {len(seeds)}.")
        for seed in seeds:
            if seed < 0:
                raise BatchRLError(f"The seed must be 0 or more, not {seed}.")
            if seeds.count(seed) > 1:
                raise BatchRLError(f"Seed {seed} is given twice.")

    @functools.cached_property
    def game(self) -> atari.Game | None:
        name = self.environment.game_name
        return atari.Game(name, self.environment.sticky_actions) if name else None

    def with_share(self, share: Share) -> Self:
        """States what the bindings left to the data, so that the run records what it used."""
        buffer = dataclasses.replace(
            self.buffer, data_fraction=share.fraction, data_rule=share.rule, data_seed=share.seed
        )
        return dataclasses.replace(self, buffer=buffer)

    @property
    def bindings(self) -> list[base.Binding]:
        of_demo = [self.demo.recording] if self.demo else []
        return list(base.bindings(self.agent, self.environment, self.runner, self.buffer, *of_demo))

    @functools.cached_property
    def user_sources(self) -> dict[str, str | None]:
        """The text of each module of the user's that the agent has a part from."""
        return {name: user_code.source(name) for name in user_code.modules(self.agent._user_parts)}

    def updates_through(self, iteration: int) -> int:
        """As in Dopamine, an update falls on every agent step that `update_period` divides."""
        agent_steps = (iteration + 1) * self.runner.training_steps
        return -(-agent_steps // self.agent.update_period)
