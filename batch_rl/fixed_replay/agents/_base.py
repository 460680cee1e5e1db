"""What all offline agents share. An agent adds a head, and with it a TD loss."""

import abc
import dataclasses
from typing import TYPE_CHECKING, Annotated, ClassVar

import gin

from batch_rl.compat.gin_names import AdamOptimizer
from batch_rl.fixed_replay.agents.torsos import ConvTorso
from batch_rl.settings import kinds
from batch_rl.settings.base import Role, Settings

if TYPE_CHECKING:
    import numpy as np

    from batch_rl.learning.heads import QuantileHead
    from batch_rl.learning.q_learner import QLearner


def _adam_of_qr_dqn() -> AdamOptimizer:
    defaults = {"learning_rate": 5e-5, "epsilon": 3.125e-4}
    return AdamOptimizer(**(defaults | gin.get_bindings(AdamOptimizer)))


@dataclasses.dataclass(kw_only=True)
class FixedReplayAgent(Settings, abc.ABC):
    """docs/gin.md explains each setting."""

    _aliases: ClassVar[dict[str, str]] = {"min_q_weight": "minq_weight"}
    _td_loss_name: ClassVar[str]  # TensorBoard's name for it.

    minq_weight: Annotated[float, kinds.NOT_NEGATIVE] = 0.0
    gamma: Annotated[float, kinds.PROBABILITY] = 0.99
    update_horizon: Annotated[int, kinds.POSITIVE_COUNT] = 1
    update_period: Annotated[int, kinds.POSITIVE_COUNT] = 4
    target_update_period: Annotated[int, kinds.POSITIVE_COUNT] = 8000
    epsilon_eval: Annotated[float, kinds.PROBABILITY] = 0.001
    optimizer: Annotated[AdamOptimizer, kinds.instance_of(AdamOptimizer)] = dataclasses.field(
        default_factory=_adam_of_qr_dqn
    )
    torso: Annotated[ConvTorso, kinds.instance_of(ConvTorso)] = dataclasses.field(
        default_factory=ConvTorso
    )
    pixel_scale: Annotated[float, kinds.POSITIVE] = 255.0
    subtract_background: Annotated[bool, kinds.BOOLEAN] = False
    precision: Annotated[str, kinds.one_of("float32", "bfloat16")] = "float32"
    replay_scheme: Annotated[str, kinds.one_of("uniform")] = "uniform"
    replay_suffix: Annotated[int | None, kinds.optional(kinds.SHARD_NUMBER)] = None
    tf_device: Annotated[str | None, kinds.optional(kinds.DEVICE), Role.MAY_CHANGE] = None

    min_replay_history: Annotated[int, kinds.COUNT, Role.NO_EFFECT] = 20000
    epsilon_train: Annotated[float, kinds.PROBABILITY, Role.NO_EFFECT] = 0.01
    epsilon_decay_period: Annotated[int, kinds.COUNT, Role.NO_EFFECT] = 250000
    summary_writing_frequency: Annotated[int, kinds.COUNT, Role.NO_EFFECT] = 500

    @abc.abstractmethod
    def _head(self, num_actions: int) -> "QuantileHead": ...

    def _learner(
        self, observation_shape: tuple[int, ...], num_actions: int, background: "np.ndarray | None"
    ) -> "QLearner":
        from batch_rl.learning import penalties
        from batch_rl.learning.networks import QNetwork
        from batch_rl.learning.q_learner import QLearner

        torso, head = self.torso._build(), self._head(num_actions)
        return QLearner(
            network=QNetwork(observation_shape, self.pixel_scale, torso, head),
            penalties=(penalties.conservative(self.minq_weight),),
            optimizer=self.optimizer._build(),
            update_period=self.update_period,
            target_update_period=self.target_update_period,
            background=background,
            precision=self.precision,
        )
