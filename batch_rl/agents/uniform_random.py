"""The agent that records a uniformly random policy."""

import dataclasses
from typing import Annotated, Any, Self

from batch_rl.agents.online import OnlineAgent
from batch_rl.backend import Device
from batch_rl.config import parts
from batch_rl.config.datasets import WrappedLoggedReplayBuffer
from batch_rl.config.registry import configurable
from batch_rl.envs.games import Game
from batch_rl.experiment.online.trainer import Actor, RandomActor
from batch_rl.util import kinds
from batch_rl.util.settings import Role


@configurable("batch_rl.baselines.agents.random_agent.RandomAgent")
@dataclasses.dataclass(kw_only=True)
class RandomAgent(OnlineAgent):
    """Plays uniformly. The original's is a DQN, so its gin file binds a DQN's settings."""

    agent_name = "random"
    label = "Random"
    has_buffer = False

    num_envs: Annotated[int, kinds.EMULATORS] = 8
    gamma: Annotated[float, kinds.PROBABILITY, Role.NO_EFFECT] = 0.99
    epsilon_train: Annotated[float, kinds.PROBABILITY, Role.NO_EFFECT] = 0.01
    epsilon_eval: Annotated[float, kinds.PROBABILITY, Role.NO_EFFECT] = 0.001
    update_horizon: Annotated[int, kinds.POSITIVE_COUNT, Role.NO_EFFECT] = 1
    min_replay_history: Annotated[int, kinds.COUNT, Role.NO_EFFECT] = 20000
    update_period: Annotated[int, kinds.POSITIVE_COUNT, Role.NO_EFFECT] = 4
    target_update_period: Annotated[int, kinds.POSITIVE_COUNT, Role.NO_EFFECT] = 8000
    epsilon_decay_period: Annotated[int, kinds.COUNT, Role.NO_EFFECT] = 250000
    optimizer: Annotated[Any, kinds.optional(parts.OPTIMIZER), Role.NO_EFFECT] = None

    def for_run_of(self, num_steps: int) -> Self:
        return dataclasses.replace(self, optimizer=None)

    def build_actor(self, game: Game, device: Device, buffer: WrappedLoggedReplayBuffer) -> Actor:
        return RandomActor()
