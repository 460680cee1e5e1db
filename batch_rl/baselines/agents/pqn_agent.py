"""PQN: the quick way to a dataset."""

import dataclasses
from typing import TYPE_CHECKING, Annotated, Any, Self

from batch_rl.baselines.agents._base import OnlineAgent, Parts, pixel_scale
from batch_rl.config.registry import configurable
from batch_rl.fixed_replay.agents import torsos
from batch_rl.util import kinds
from batch_rl.util.errors import BatchRLError

if TYPE_CHECKING:
    from batch_rl.envs.games import Game
    from batch_rl.experiment.online.trainer import Agent
    from batch_rl.learning.networks import QNetwork

_MOST_STEPS_IN_ROLLOUT = 1 << 17  # 3.7 GB of Atari's observations.


@dataclasses.dataclass(kw_only=True)
class _RolloutSettings(OnlineAgent):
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
    torso: torsos.Torso = dataclasses.field(default_factory=torsos.NormalizedConvTorso)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self._steps_at_once > _MOST_STEPS_IN_ROLLOUT:
            raise BatchRLError(
                f"{self._gin_name}.num_envs times num_steps is {self._steps_at_once:,}, and the "
                f"limit is {_MOST_STEPS_IN_ROLLOUT:,}."
            )
        what, count = self._shared_out
        if count % self.num_minibatches:
            raise BatchRLError(
                f"{self._gin_name}.num_minibatches ({self.num_minibatches}) must divide {what} "
                f"({count})."
            )

    @property
    def _steps_at_once(self) -> int:
        return self.num_envs * self.num_steps

    @property
    def _shared_out(self) -> tuple[str, int]:
        return "num_envs times num_steps", self._steps_at_once

    def _network(self, **fields: Any) -> "QNetwork":
        from batch_rl.learning.networks import QNetwork

        return QNetwork(**fields)

    def _settled(self, game: "Game", run_steps: int) -> Self:
        total_steps = self.total_steps or run_steps
        if run_steps > total_steps:
            raise BatchRLError(
                f"The run has {run_steps:,} steps, but its learning rate falls to zero at "
                f"{self._gin_name}.total_steps, {total_steps:,}."
            )
        torso = self.torso if game.observation_shape[1:] else torsos.for_vectors(self.torso)
        return dataclasses.replace(self, total_steps=total_steps, torso=torso)

    def _build(self, parts: Parts) -> tuple["Agent", "QNetwork"]:
        from batch_rl.experiment.online.rollouts import RolloutAgent
        from batch_rl.experiment.online.trainer import Exploration
        from batch_rl.learning.heads import ScalarHead
        from batch_rl.learning.pqn import PQNLearner

        assert self.total_steps
        network = self._network(
            observation_shape=parts.game.observation_shape,
            num_actions=parts.game.num_actions,
            pixel_scale=pixel_scale(parts.game),
            torso=self.torso._build(),
            head=ScalarHead(),
            initializer="orthogonal",
        )
        period = self.exploration_fraction * self.total_steps
        agent = RolloutAgent(
            PQNLearner(network, self.max_grad_norm, self.precision),
            parts.device,
            num_envs=self.num_envs,
            num_steps=self.num_steps,
            num_minibatches=self.num_minibatches,
            update_epochs=self.update_epochs,
            gamma=self.gamma,
            q_lambda=self.q_lambda,
            learning_rate=self.learning_rate,
            total_steps=self.total_steps,
            epsilon=Exploration(self.epsilon_start, self.epsilon_train, 0, period),
            clips_rewards=parts.game.clips_rewards,
        )
        return agent, network


@configurable("PQNAgent")
@dataclasses.dataclass(kw_only=True)
class PQNAgent(_RolloutSettings):
    """Gallici et al. 2024. The defaults are CleanRL's for Atari."""


@configurable("PQNLSTMAgent")
@dataclasses.dataclass(kw_only=True)
class PQNLSTMAgent(_RolloutSettings):
    """PQN that sees one frame at a time, and remembers."""

    lstm_size: Annotated[int, kinds.SIZE] = 128
    max_grad_norm: Annotated[float, kinds.POSITIVE] = 0.5

    @property
    def _shared_out(self) -> tuple[str, int]:
        return "num_envs, since it takes whole sequences", self.num_envs

    def _network(self, **fields: Any) -> "QNetwork":
        from batch_rl.learning.recurrent import RecurrentQNetwork

        return RecurrentQNetwork(**fields, lstm_size=self.lstm_size)
