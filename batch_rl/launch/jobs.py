"""What every training command asks for."""

import abc
import dataclasses
import functools
import operator
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar

from batch_rl.compat.gin_names import Environment
from batch_rl.config import registry
from batch_rl.envs.games import Game
from batch_rl.launch.runner import Runner
from batch_rl.util.errors import BatchRLError

_MOST_SEEDS = 64


def choose_seeds(seed: int | None, seeds: Iterable[int] | None) -> int | tuple[int, ...]:
    if seeds is None:
        return operator.index(seed or 0)
    if seed is not None:
        raise BatchRLError("Give either --seed or --seeds, not both.")
    return tuple(map(operator.index, seeds))


@dataclasses.dataclass(frozen=True, kw_only=True)
class BaseJob(abc.ABC):
    runner: Runner
    agent: Any  # Settings, with a `tf_device` and a `precision`.
    environment: Environment
    base_dir: Path | None
    seeds: int | tuple[int, ...]  # One run in `base_dir`, or a folder in it for each.
    require_gpu: bool
    init_checkpoint_dir: str | None = None
    demo: Any = None
    data_flag: ClassVar[str] = "--replay_dir"

    def __post_init__(self) -> None:
        seeds = (self.seeds,) if isinstance(self.seeds, int) else self.seeds
        if not 1 <= len(seeds) <= _MOST_SEEDS:
            raise BatchRLError(f"Give from 1 to {_MOST_SEEDS} seeds, not {len(seeds)}.")
        for seed in seeds:
            if seed < 0:
                raise BatchRLError(f"The seed must be 0 or more, not {seed}.")
            if seeds.count(seed) > 1:
                raise BatchRLError(f"Seed {seed} is given twice.")

    @functools.cached_property
    def game(self) -> Game | None:
        return self.environment._game()

    @property
    @abc.abstractmethod
    def bindings(self) -> list[registry.Binding]: ...

    @property
    def user_sources(self) -> dict[str, str | None]:
        """The text of each module of the user's that the agent has a part from."""
        return {}

    @abc.abstractmethod
    def updates_through(self, iteration: int) -> int:
        """The loop's count at an iteration's end."""
