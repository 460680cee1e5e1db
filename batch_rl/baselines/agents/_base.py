"""What all online agents share."""

import abc
import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, ClassVar, NamedTuple, Self

from batch_rl.config.registry import Role, Settings
from batch_rl.util import kinds

if TYPE_CHECKING:
    from batch_rl.backend import Device
    from batch_rl.baselines.replay_memory.logged_replay_buffer import WrappedLoggedReplayBuffer
    from batch_rl.data.sampling.replay_memory import ReplayMemory
    from batch_rl.envs.games import Game
    from batch_rl.experiment.online.trainer import Agent
    from batch_rl.learning.networks import QNetwork


class Parts(NamedTuple):
    """What an agent is built with."""

    game: "Game"
    device: "Device"
    buffer: "WrappedLoggedReplayBuffer"
    refill: Callable[["ReplayMemory"], None]  # With what the run has recorded so far.


@dataclasses.dataclass(kw_only=True)
class OnlineAgent(Settings, abc.ABC):
    """docs/gin.md explains each setting."""

    _command: ClassVar[str] = "record"
    _td_loss_name: ClassVar[str] = "TDLoss"
    _replays: ClassVar[bool] = False

    num_envs: Annotated[int, kinds.EMULATORS] = 1
    gamma: Annotated[float, kinds.PROBABILITY] = 0.99
    epsilon_train: Annotated[float, kinds.PROBABILITY] = 0.01
    epsilon_eval: Annotated[float, kinds.PROBABILITY] = 0.001
    precision: Annotated[str, kinds.one_of("float32", "bfloat16")] = "float32"
    tf_device: Annotated[str | None, kinds.optional(kinds.DEVICE), Role.MAY_CHANGE] = None

    @property
    def _steps_at_once(self) -> int:
        return self.num_envs

    @property
    def _evaluation_epsilon(self) -> float:
        return self.epsilon_eval

    @abc.abstractmethod
    def _settled(self, game: "Game", run_steps: int) -> Self:
        """States what the bindings left open, so that the run records what it used."""

    @abc.abstractmethod
    def _build(self, parts: Parts) -> tuple["Agent", "QNetwork | None"]: ...


def pixel_scale(game: "Game") -> float:
    return 255.0 if game.observation_shape[1:] else 1.0
