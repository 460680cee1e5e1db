"""What the settings of all agents share, and how those of Q-learning become a learner."""

import abc
import copy
import dataclasses
from typing import Annotated, ClassVar, Self

from batch_rl.config import parts
from batch_rl.data.observations import ObservationSpec
from batch_rl.learning.heads import Head
from batch_rl.learning.networks import QNetwork
from batch_rl.learning.penalties import Penalty
from batch_rl.learning.q_learner import QLearner
from batch_rl.learning.torsos import ConvTorso
from batch_rl.util import kinds
from batch_rl.util.settings import Role, Settings


@dataclasses.dataclass(kw_only=True)
class Agent(Settings, abc.ABC):
    """docs/gin.md explains each setting. The methods are internal."""

    td_loss_name: ClassVar[str] = "TDLoss"  # In TensorBoard.
    has_buffer: ClassVar[bool] = True

    gamma: Annotated[float, kinds.PROBABILITY] = 0.99
    precision: Annotated[str, kinds.one_of("float32", "tensorfloat32", "bfloat16")] = "float32"
    tf_device: Annotated[str | None, kinds.optional(kinds.DEVICE), Role.MAY_CHANGE] = None

    @property
    def dtype(self) -> str:
        """The type of the torso's tensors. TensorFloat-32 changes only how a GPU multiplies."""
        return "bfloat16" if self.precision == "bfloat16" else "float32"

    @abc.abstractmethod
    def global_step_after(self, training_steps: int) -> int:
        """The loop's count once that many of the runner's `training_steps` are done."""

    def for_observations(self, spec: ObservationSpec) -> Self:
        """The settings as they apply to such observations, which is how a run records them."""
        return self

    @property
    def user_parts(self) -> tuple[object, ...]:
        """The torso, the head and the penalties, of which the user may have written some."""
        return (self.torso,) if hasattr(self, "torso") else ()


@dataclasses.dataclass(kw_only=True)
class QLearning(Agent):
    """Q-learning from a replay, offline or online. A subclass adds a head, and so a TD loss."""

    initializer: ClassVar[str] = "fan_in"

    update_horizon: Annotated[int, kinds.POSITIVE_COUNT] = 1
    update_period: Annotated[int, kinds.POSITIVE_COUNT] = 4
    target_update_period: Annotated[int, kinds.POSITIVE_COUNT] = 8000
    epsilon_eval: Annotated[float, kinds.PROBABILITY] = 0.001
    optimizer: parts.Optimizer = parts.default_adam(5e-5)
    torso: parts.Torso = dataclasses.field(default_factory=ConvTorso)
    pixel_scale: Annotated[float, kinds.POSITIVE] = 255.0
    subtract_background: Annotated[bool, kinds.BOOLEAN] = False
    double_dqn: Annotated[bool, kinds.BOOLEAN] = False
    replay_scheme: Annotated[str, kinds.one_of("uniform")] = "uniform"
    summary_writing_frequency: Annotated[int, kinds.COUNT, Role.NO_EFFECT] = 500

    def build(self, spec: ObservationSpec, num_actions: int) -> QLearner:
        """Assembles the learner. It gets copies, so later changes to the settings miss it."""
        return QLearner(
            network=self.build_network(spec, num_actions),
            penalties=self.build_penalties(),
            optimizer=copy.copy(self.optimizer),
            update_period=self.update_period,
            target_update_period=self.target_update_period,
            precision=self.dtype,
            double_q=self.double_dqn,
        )

    def build_network(self, spec: ObservationSpec, num_actions: int) -> QNetwork:
        torso, head = copy.copy(self.torso), self.build_head()
        scale = self.pixel_scale if spec.is_pixels else 1.0
        return QNetwork(spec, num_actions, scale, torso, head, self.initializer)

    @abc.abstractmethod
    def build_head(self) -> Head: ...

    def build_penalties(self) -> tuple[Penalty, ...]:
        return ()

    def for_observations(self, spec: ObservationSpec) -> Self:
        return dataclasses.replace(self, torso=parts.torso_for(spec, self.torso))
