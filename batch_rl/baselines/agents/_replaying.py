"""What the agents with a replay buffer and a target network share."""

import abc
import dataclasses
from typing import TYPE_CHECKING, Annotated, ClassVar, Self

from batch_rl.baselines.agents._base import OnlineAgent, Parts, pixel_scale
from batch_rl.compat.optimizers import RMSPropOptimizer
from batch_rl.config.registry import Role
from batch_rl.fixed_replay.agents import torsos
from batch_rl.fixed_replay.agents._base import Optimizer, by_default
from batch_rl.util import kinds

if TYPE_CHECKING:
    from batch_rl.envs.games import Game
    from batch_rl.experiment.online.trainer import Agent
    from batch_rl.learning.heads import Head
    from batch_rl.learning.networks import QNetwork


@dataclasses.dataclass(kw_only=True)
class ReplayingSettings(OnlineAgent):
    _initializer: ClassVar[str] = "fan_in"
    _replays: ClassVar[bool] = True

    update_horizon: Annotated[int, kinds.POSITIVE_COUNT] = 1
    min_replay_history: Annotated[int, kinds.COUNT] = 20000
    update_period: Annotated[int, kinds.POSITIVE_COUNT] = 4
    target_update_period: Annotated[int, kinds.POSITIVE_COUNT] = 8000
    epsilon_decay_period: Annotated[int, kinds.COUNT] = 250000
    optimizer: Optimizer = dataclasses.field(
        default_factory=by_default(
            RMSPropOptimizer, learning_rate=2.5e-4, decay=0.95, epsilon=1e-5, centered=True
        )
    )
    torso: torsos.Torso = dataclasses.field(default_factory=torsos.ConvTorso)
    double_dqn: Annotated[bool, kinds.BOOLEAN] = False
    replay_scheme: Annotated[str, kinds.one_of("uniform")] = "uniform"
    summary_writing_frequency: Annotated[int, kinds.COUNT, Role.NO_EFFECT] = 500

    @abc.abstractmethod
    def _head(self) -> "Head": ...

    def _settled(self, game: "Game", run_steps: int) -> Self:
        if game.observation_shape[1:]:
            return self
        return dataclasses.replace(self, torso=torsos.for_vectors(self.torso))

    def _build(self, parts: Parts) -> tuple["Agent", "QNetwork"]:
        from batch_rl.data.sampling.replay_memory import ReplayMemory
        from batch_rl.experiment.online.replaying import ReplayingAgent
        from batch_rl.experiment.online.trainer import Exploration
        from batch_rl.learning.networks import QNetwork
        from batch_rl.learning.q_learner import QLearner

        game, buffer, shape = parts.game, parts.buffer, parts.game.observation_shape
        torso, head = self.torso._build(), self._head()
        network = QNetwork(
            shape, game.num_actions, pixel_scale(game), torso, head, self._initializer
        )
        learner = QLearner(
            network=network,
            penalties=(),
            optimizer=self.optimizer._build(),
            update_period=self.update_period,
            target_update_period=self.target_update_period,
            precision=self.precision,
            double_q=self.double_dqn,
        )
        memory = ReplayMemory(buffer.replay_capacity, shape, self.update_horizon, self.gamma)
        parts.refill(memory)
        wait = self.min_replay_history
        epsilon = Exploration(1.0, self.epsilon_train, wait, self.epsilon_decay_period)
        agent = ReplayingAgent(
            learner, parts.device, memory, buffer.batch_size, wait, epsilon, game.clips_rewards
        )
        return agent, network
