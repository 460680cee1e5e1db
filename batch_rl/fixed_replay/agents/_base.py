"""What all offline agents share. An agent adds a head, and with it a TD loss."""

import abc
import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, TypeAlias

import gin

from batch_rl.compat.optimizers import AdamOptimizer, RMSPropOptimizer
from batch_rl.config import user_code
from batch_rl.config.registry import Role, Settings
from batch_rl.fixed_replay.agents.torsos import ConvTorso, Torso
from batch_rl.util import kinds
from batch_rl.util.errors import BatchRLError

if TYPE_CHECKING:
    from batch_rl.learning.heads import Head
    from batch_rl.learning.penalties import Penalty
    from batch_rl.learning.q_learner import QLearner

Optimizer: TypeAlias = Annotated[
    AdamOptimizer | RMSPropOptimizer, kinds.instance_of(AdamOptimizer, RMSPropOptimizer)
]


def by_default(optimizer: type, **values: Any) -> Callable[[], Any]:
    """Makes an agent's own optimizer. What gin binds for that class still applies."""
    return lambda: optimizer(**(values | gin.get_bindings(optimizer)))


@dataclasses.dataclass(kw_only=True)
class FixedReplayAgent(Settings, abc.ABC):
    """docs/gin.md explains each setting."""

    _command: ClassVar[str] = "train"
    _aliases: ClassVar[dict[str, str]] = {"min_q_weight": "minq_weight"}
    _td_loss_name: ClassVar[str]  # TensorBoard's name for it.
    _initializer: ClassVar[str] = "fan_in"

    minq_weight: Annotated[float, kinds.NOT_NEGATIVE] = 0.0
    gamma: Annotated[float, kinds.PROBABILITY] = 0.99
    update_horizon: Annotated[int, kinds.POSITIVE_COUNT] = 1
    update_period: Annotated[int, kinds.POSITIVE_COUNT] = 4
    target_update_period: Annotated[int, kinds.POSITIVE_COUNT] = 8000
    epsilon_eval: Annotated[float, kinds.PROBABILITY] = 0.001
    optimizer: Optimizer = dataclasses.field(
        default_factory=by_default(AdamOptimizer, learning_rate=5e-5, epsilon=3.125e-4)
    )
    torso: Torso = dataclasses.field(default_factory=ConvTorso)
    double_dqn: Annotated[bool, kinds.BOOLEAN] = False
    lagrange_thresh: Annotated[float, kinds.NUMBER] = -1.0
    dr3_weight: Annotated[float, kinds.NOT_NEGATIVE] = 0.0
    normalize_features: Annotated[bool, kinds.BOOLEAN] = False
    penalties: Annotated[tuple["Penalty", ...], user_code.PENALTIES] = ()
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

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lagrange_thresh >= 0 and not self.minq_weight:
            raise BatchRLError(
                f"{self._gin_name}.lagrange_thresh tunes a multiple of minq_weight, which is 0. "
                "Bind minq_weight too."
            )

    @abc.abstractmethod
    def _head(self) -> "Head": ...

    @property
    def _num_towers(self) -> int:
        return 1

    @property
    def _user_parts(self) -> tuple[object, ...]:
        return self.penalties

    def _own_penalties(self) -> list["Penalty"]:
        from batch_rl.learning.cql import Conservative, LagrangeConservative
        from batch_rl.learning.penalties import DR3

        conservative = Conservative(weight=self.minq_weight)  # It is logged even at weight 0.
        if self.lagrange_thresh >= 0:
            conservative = LagrangeConservative(self.lagrange_thresh, weight=self.minq_weight)
        return [conservative, DR3(weight=self.dr3_weight)] if self.dr3_weight else [conservative]

    def _learner(self, observation_shape: tuple[int, ...], num_actions: int) -> "QLearner":
        from batch_rl.learning.networks import QNetwork
        from batch_rl.learning.q_learner import QLearner

        network = QNetwork(
            observation_shape=observation_shape,
            num_actions=num_actions,
            pixel_scale=self.pixel_scale if observation_shape[1:] else 1.0,
            torso=self.torso._build(),
            head=self._head(),
            initializer=self._initializer,
            normalize_features=self.normalize_features,
            num_towers=self._num_towers,
        )
        return QLearner(
            network=network,
            penalties=(*self._own_penalties(), *self.penalties),
            optimizer=self.optimizer._build(),
            update_period=self.update_period,
            target_update_period=self.target_update_period,
            precision=self.precision,
            double_q=self.double_dqn,
        )
