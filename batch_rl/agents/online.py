"""What the agents of `batch-rl record` share. They learn as they act."""

import abc
import dataclasses
import math
from typing import Annotated, Self

from batch_rl import backend
from batch_rl.agents.base import Agent, QLearning
from batch_rl.backend import Device
from batch_rl.config.datasets import WrappedLoggedReplayBuffer
from batch_rl.data.sampling.replay_memory import ReplayMemory
from batch_rl.envs import games
from batch_rl.envs.games import Game
from batch_rl.experiment.online.device_frames import DeviceFrames
from batch_rl.experiment.online.replaying import ReplayingActor
from batch_rl.experiment.online.trainer import Actor, EpsilonSchedule
from batch_rl.learning import cql
from batch_rl.learning.penalties import Penalty
from batch_rl.util import kinds


@dataclasses.dataclass(kw_only=True)
class OnlineAgent(Agent):
    """What every online agent has."""

    command = "record"

    num_envs: Annotated[int, kinds.EMULATORS] = 1
    """Environments that run at once."""
    epsilon_train: Annotated[float, kinds.PROBABILITY] = 0.01
    """The probability of a random action, once it has fallen."""
    epsilon_eval: Annotated[float, kinds.PROBABILITY] = 0.001
    """The probability of a random action in evaluation."""

    @property
    def steps_at_once(self) -> int:
        return self.num_envs

    def global_step_after(self, training_steps: int) -> int:
        """An online iteration ends with the first rollout that reaches `training_steps`."""
        return math.ceil(training_steps / self.steps_at_once) * self.steps_at_once

    def for_run_of(self, num_steps: int) -> Self:
        """The settings as they apply to a run of that length, which is how it records them."""
        return self

    @abc.abstractmethod
    def build_actor(
        self, game: Game, device: Device, buffer: WrappedLoggedReplayBuffer
    ) -> Actor: ...


@dataclasses.dataclass(kw_only=True)
class ReplayingAgent(QLearning, OnlineAgent):
    """The offline agents' learner, on a replay of its own steps."""

    min_replay_history: Annotated[int, kinds.COUNT] = 20000
    """Steps of a random policy before the first update."""
    epsilon_decay_period: Annotated[int, kinds.COUNT] = 250000
    """Epsilon then falls from 1 to `epsilon_train` over this many steps."""
    num_steps: Annotated[int, kinds.FEW] = 1
    """Steps of each environment between two rounds of updates. More are faster, with the same
    number of updates."""
    minq_weight: Annotated[float, kinds.NOT_NEGATIVE] = 0.0
    """CQL's penalty, for fine-tuning an offline agent: see
    docs/recording.md#offline-then-online."""
    minq_half_life: Annotated[int | None, kinds.optional(kinds.POSITIVE_COUNT)] = None
    """The updates in which that weight halves. None keeps it constant."""
    offline_share: Annotated[float, kinds.PROBABILITY] = 0.5
    """The fraction of each batch that comes from the offline data, if there is any."""

    def build_penalties(self) -> tuple[Penalty, ...]:
        if not self.minq_weight:
            return ()
        if self.minq_half_life:
            return (cql.FadingConservative(self.minq_half_life, weight=self.minq_weight),)
        return (cql.Conservative(weight=self.minq_weight),)

    @property
    def steps_at_once(self) -> int:
        return self.num_envs * self.num_steps

    def build_actor(self, game: Game, device: Device, buffer: WrappedLoggedReplayBuffer) -> Actor:
        learner, wait = self.build(game.spec, game.num_actions), self.min_replay_history
        if self.subtract_background:
            learner = dataclasses.replace(
                learner, initial_state={"background": games.median_state(game)}
            )
        capacity, frames = buffer.replay_capacity, None
        if device.is_gpu and game.spec.is_pixels and backend.name() == "jax":
            frames = DeviceFrames.if_they_fit(capacity, game.spec, device)
        return ReplayingActor(
            learner,
            device,
            ReplayMemory(capacity, game.spec, self.update_horizon, self.gamma, frames),
            num_steps=self.num_steps,
            batch_size=buffer.batch_size,
            min_replay_history=wait,
            epsilon=EpsilonSchedule(1.0, self.epsilon_train, wait, self.epsilon_decay_period),
            clips_rewards=game.clips_rewards,
        )
