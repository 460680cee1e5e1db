"""The agents of `batch-rl record`, which learn as they play."""

import abc
import copy
import dataclasses
import math
from typing import Annotated, Any, Self

from batch_rl import backend
from batch_rl.backend import Device
from batch_rl.config import parts
from batch_rl.config.agents import Agent, QLearning
from batch_rl.config.datasets import WrappedLoggedReplayBuffer
from batch_rl.config.registry import configurable
from batch_rl.data.observations import ObservationSpec
from batch_rl.data.sampling.replay_memory import ReplayMemory
from batch_rl.envs import games
from batch_rl.envs.games import Game
from batch_rl.experiment.online.device_frames import DeviceFrames
from batch_rl.experiment.online.replaying import ReplayingActor
from batch_rl.experiment.online.rollouts import RolloutActor
from batch_rl.experiment.online.trainer import Actor, EpsilonSchedule, RandomActor
from batch_rl.learning import cql, heads
from batch_rl.learning.arrays import Arrays
from batch_rl.learning.networks import QNetwork
from batch_rl.learning.penalties import Penalty
from batch_rl.learning.pqn import PQNLearner
from batch_rl.learning.recurrent import RecurrentQNetwork
from batch_rl.learning.torsos import NormalizedConvTorso
from batch_rl.util import kinds
from batch_rl.util.errors import BatchRLError
from batch_rl.util.settings import Role

_MODULE = "batch_rl.baselines.agents"
_MOST_STEPS_IN_ROLLOUT = 1 << 17  # 3.7 GB of Atari's observations.


@dataclasses.dataclass(kw_only=True)
class OnlineAgent(Agent):
    """docs/gin.md explains each setting."""

    command = "record"

    num_envs: Annotated[int, kinds.EMULATORS] = 1
    epsilon_train: Annotated[float, kinds.PROBABILITY] = 0.01
    epsilon_eval: Annotated[float, kinds.PROBABILITY] = 0.001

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
    epsilon_decay_period: Annotated[int, kinds.COUNT] = 250000
    num_steps: Annotated[int, kinds.FEW] = 1
    minq_weight: Annotated[float, kinds.NOT_NEGATIVE] = 0.0
    minq_half_life: Annotated[int | None, kinds.optional(kinds.POSITIVE_COUNT)] = None
    offline_share: Annotated[float, kinds.PROBABILITY] = 0.5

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
            learner = dataclasses.replace(learner, initial_state=_background_of(game))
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


@configurable(f"{_MODULE}.dqn_agent.LoggedDQNAgent")
@dataclasses.dataclass(kw_only=True)
class LoggedDQNAgent(ReplayingAgent):
    """Mnih et al. 2015, as in Dopamine. It recorded the DQN Replay Dataset."""

    td_loss_name = "HuberLoss"
    initializer = "glorot"

    optimizer: parts.Optimizer = parts.default_rmsprop()

    def build_head(self) -> heads.Head:
        return heads.ScalarHead()


@configurable(f"{_MODULE}.quantile_agent.LoggedQuantileAgent")
@dataclasses.dataclass(kw_only=True)
class LoggedQuantileAgent(ReplayingAgent):
    """QR-DQN (Dabney et al. 2018)."""

    td_loss_name = "QuantileLoss"

    num_atoms: Annotated[int, kinds.SIZE] = 200
    kappa: Annotated[float, kinds.POSITIVE] = 1.0

    def build_head(self) -> heads.Head:
        return heads.QuantileHead(self.num_atoms, self.kappa)


@dataclasses.dataclass(kw_only=True)
class RolloutAgent(OnlineAgent):
    """Learns from each fresh rollout, with no replay."""

    has_buffer = False

    num_envs: Annotated[int, kinds.EMULATORS] = 8
    num_steps: Annotated[int, kinds.SIZE] = 128
    num_minibatches: Annotated[int, kinds.SIZE] = 4
    update_epochs: Annotated[int, kinds.FEW] = 4
    q_lambda: Annotated[float, kinds.PROBABILITY] = 0.65
    learning_rate: Annotated[float, kinds.POSITIVE] = 2.5e-4
    max_grad_norm: Annotated[float, kinds.POSITIVE] = 10.0
    epsilon_start: Annotated[float, kinds.PROBABILITY] = 1.0
    exploration_fraction: Annotated[float, kinds.PROBABILITY] = 0.1
    total_steps: Annotated[int | None, kinds.optional(kinds.POSITIVE_COUNT)] = None
    torso: parts.Torso = dataclasses.field(default_factory=NormalizedConvTorso)
    pixel_scale: Annotated[float, kinds.POSITIVE] = 255.0
    subtract_background: Annotated[bool, kinds.BOOLEAN] = False

    def check(self) -> None:
        if self.steps_at_once > _MOST_STEPS_IN_ROLLOUT:
            raise BatchRLError(
                f"{self.gin_name}.num_envs times num_steps is {self.steps_at_once:,}, and the "
                f"limit is {_MOST_STEPS_IN_ROLLOUT:,}."
            )
        what, count = self._split_among_minibatches()
        if count % self.num_minibatches:
            raise BatchRLError(
                f"{self.gin_name}.num_minibatches ({self.num_minibatches}) must divide {what} "
                f"({count})."
            )

    @property
    def steps_at_once(self) -> int:
        return self.num_envs * self.num_steps

    def for_observations(self, spec: ObservationSpec) -> Self:
        return dataclasses.replace(self, torso=parts.torso_for(spec, self.torso))

    def for_run_of(self, num_steps: int) -> Self:
        total_steps = self.total_steps or num_steps
        if num_steps > total_steps:
            raise BatchRLError(
                f"The run has {num_steps:,} steps, but its learning rate falls to zero at "
                f"{self.gin_name}.total_steps, {total_steps:,}."
            )
        return dataclasses.replace(self, total_steps=total_steps)

    def build_actor(self, game: Game, device: Device, buffer: WrappedLoggedReplayBuffer) -> Actor:
        assert self.total_steps, "for_run_of fills it in."
        network = self._network(
            spec=game.spec,
            num_actions=game.num_actions,
            pixel_scale=self.pixel_scale if game.spec.is_pixels else 1.0,
            torso=copy.copy(self.torso),
            head=heads.ScalarHead(),
            initializer="orthogonal",
        )
        initial_state = _background_of(game) if self.subtract_background else {}
        period = self.exploration_fraction * self.total_steps
        return RolloutActor(
            PQNLearner(network, self.max_grad_norm, self.dtype, initial_state=initial_state),
            device,
            num_envs=self.num_envs,
            num_steps=self.num_steps,
            num_minibatches=self.num_minibatches,
            update_epochs=self.update_epochs,
            gamma=self.gamma,
            q_lambda=self.q_lambda,
            learning_rate=self.learning_rate,
            total_steps=self.total_steps,
            epsilon=EpsilonSchedule(self.epsilon_start, self.epsilon_train, 0, period),
            clips_rewards=game.clips_rewards,
        )

    def _split_among_minibatches(self) -> tuple[str, int]:
        return "num_envs times num_steps", self.steps_at_once

    def _network(self, **fields: Any) -> QNetwork:
        return QNetwork(**fields)


@configurable(f"{_MODULE}.pqn_agent.PQNAgent")
@dataclasses.dataclass(kw_only=True)
class PQNAgent(RolloutAgent):
    """Gallici et al. 2024: the quick way to a dataset. The defaults are CleanRL's for Atari."""


@configurable(f"{_MODULE}.pqn_agent.PQNLSTMAgent")
@dataclasses.dataclass(kw_only=True)
class PQNLSTMAgent(RolloutAgent):
    """PQN that sees one frame at a time, and remembers."""

    lstm_size: Annotated[int, kinds.SIZE] = 128
    max_grad_norm: Annotated[float, kinds.POSITIVE] = 0.5

    def _split_among_minibatches(self) -> tuple[str, int]:
        return "num_envs, since it takes whole sequences", self.num_envs

    def _network(self, **fields: Any) -> QNetwork:
        return RecurrentQNetwork(**fields, lstm_size=self.lstm_size)


@configurable(f"{_MODULE}.random_agent.RandomAgent")
@dataclasses.dataclass(kw_only=True)
class RandomAgent(OnlineAgent):
    """Plays uniformly. The original's is a DQN, so its gin file binds a DQN's settings."""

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


def _background_of(game: Game) -> Arrays:
    return {"background": games.median_state(game)}


BY_NAME: dict[str, type[OnlineAgent]] = {  # As --agent_name takes them.
    "dqn": LoggedDQNAgent,
    "quantile": LoggedQuantileAgent,
    "random": RandomAgent,
    "pqn": PQNAgent,
    "pqn_lstm": PQNLSTMAgent,
}
