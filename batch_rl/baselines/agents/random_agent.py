"""Uniform play."""

import dataclasses
from typing import TYPE_CHECKING, Annotated, Any, Self

from batch_rl.baselines.agents._base import OnlineAgent, Parts
from batch_rl.compat.optimizers import AdamOptimizer, RMSPropOptimizer
from batch_rl.config.registry import Role, configurable
from batch_rl.util import kinds

if TYPE_CHECKING:
    from batch_rl.envs.games import Game
    from batch_rl.experiment.online.trainer import Agent

_OPTIMIZER = kinds.optional(kinds.instance_of(AdamOptimizer, RMSPropOptimizer))


@configurable("RandomAgent")
@dataclasses.dataclass(kw_only=True)
class RandomAgent(OnlineAgent):
    """It has no network. The original's is a DQN, so its gin file binds a DQN's settings."""

    num_envs: Annotated[int, kinds.EMULATORS] = 8
    gamma: Annotated[float, kinds.PROBABILITY, Role.NO_EFFECT] = 0.99
    epsilon_train: Annotated[float, kinds.PROBABILITY, Role.NO_EFFECT] = 0.01
    epsilon_eval: Annotated[float, kinds.PROBABILITY, Role.NO_EFFECT] = 0.001
    update_horizon: Annotated[int, kinds.POSITIVE_COUNT, Role.NO_EFFECT] = 1
    min_replay_history: Annotated[int, kinds.COUNT, Role.NO_EFFECT] = 20000
    update_period: Annotated[int, kinds.POSITIVE_COUNT, Role.NO_EFFECT] = 4
    target_update_period: Annotated[int, kinds.POSITIVE_COUNT, Role.NO_EFFECT] = 8000
    epsilon_decay_period: Annotated[int, kinds.COUNT, Role.NO_EFFECT] = 250000
    optimizer: Annotated[Any, _OPTIMIZER, Role.NO_EFFECT] = None

    @property
    def _evaluation_epsilon(self) -> float:
        return 1.0

    def _settled(self, game: "Game", run_steps: int) -> Self:
        return dataclasses.replace(self, optimizer=None)

    def _build(self, parts: Parts) -> tuple["Agent", None]:
        from batch_rl.experiment.online.trainer import RandomPlay

        return RandomPlay(), None
