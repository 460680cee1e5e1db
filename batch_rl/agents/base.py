"""What all agents share, and how the settings of Q-learning become a learner."""

import abc
import copy
import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from batch_rl.config import parts, user_code
from batch_rl.data.observations import ObservationSpec
from batch_rl.learning.data_spec import DataSpec
from batch_rl.learning.heads import Head
from batch_rl.learning.learner import Learner
from batch_rl.learning.multi_game import MultiGameQNetwork
from batch_rl.learning.networks import QNetwork
from batch_rl.learning.penalties import Penalty
from batch_rl.learning.q_learner import QLearner
from batch_rl.learning.torsos import ConvTorso
from batch_rl.learning.transforms import Transformed
from batch_rl.util import kinds
from batch_rl.util.settings import Role, Settings


@dataclasses.dataclass(kw_only=True)
class Agent(Settings, abc.ABC):
    """What every agent has."""

    agent_name: ClassVar[str]  # As `agent_name` takes it.
    label: ClassVar[str]  # In reports.
    td_loss_name: ClassVar[str] = "TDLoss"  # In TensorBoard.
    has_buffer: ClassVar[bool] = True

    gamma: Annotated[float, kinds.PROBABILITY] = 0.99
    """The discount."""
    precision: Annotated[str, kinds.one_of("float32", "tensorfloat32", "bfloat16")] = "float32"
    """Faster arithmetic in updates: see docs/speed.md#precision. Acting is always in float32."""
    tf_device: Annotated[str | None, kinds.optional(kinds.DEVICE), Role.MAY_CHANGE] = None
    """None takes the first GPU, or else the CPU. A missing GPU gets a warning."""

    @classmethod
    def label_for(cls, settings: Mapping[str, Any]) -> str:
        """The method's name in a report, given a run's recorded values of the agent's fields."""
        return cls.label

    @property
    def dtype(self) -> str:
        """The type of the torso's tensors. TensorFloat-32 changes only how a GPU multiplies."""
        return "bfloat16" if self.precision == "bfloat16" else "float32"

    @abc.abstractmethod
    def global_step_after(self, training_steps: int) -> int:
        """The loop's count once that many of the runner's `training_steps` are done."""

    def check_length(self, num_updates: int) -> None:
        """Refuses a run that is too long for the agent's schedules."""

    def for_observations(self, spec: ObservationSpec) -> Self:
        """The settings as they apply to such observations, which is how a run records them."""
        return self

    @property
    def user_parts(self) -> tuple[object, ...]:
        """The torso, head, penalties and transforms, of which the user may have written some."""
        return (self.torso,) if hasattr(self, "torso") else ()


@dataclasses.dataclass(kw_only=True)
class OfflineAgent(Agent):
    """An agent that learns from a fixed dataset, with discrete or continuous actions."""

    penalties: Annotated[tuple[Penalty, ...], user_code.PENALTIES] = ()
    """Your own, as in docs/extending.md."""
    transforms: parts.Transforms = ()
    """Applied to each batch, as in `[@RandomShift()]`: see docs/extending.md#a-transform."""

    @abc.abstractmethod
    def build(self, spec: DataSpec) -> Learner:
        """Assembles the learner. It gets copies, so later changes to the settings miss it."""

    def learner_for(self, spec: DataSpec) -> Learner:
        """`build`'s, behind the transforms."""
        learner = self.build(spec)
        return Transformed(learner, copy.deepcopy(self.transforms)) if self.transforms else learner

    @property
    def user_parts(self) -> tuple[object, ...]:
        return (*super().user_parts, *self.transforms, *self.penalties)

    @abc.abstractmethod
    def describe(self) -> str:
        """The settings that matter most, for the lines with which a run begins."""

    def largest_learned_reward(self, lowest: float, highest: float) -> float:
        """In absolute value, given the range of the data's rewards."""
        return max(-lowest, highest)


@dataclasses.dataclass(kw_only=True)
class QLearning(Agent):
    """Q-learning from a replay, offline or online. A subclass adds a head, and so a TD loss."""

    initializer: ClassVar[str] = "fan_in"

    update_horizon: Annotated[int, kinds.POSITIVE_COUNT] = 1
    """The n of n-step returns."""
    update_period: Annotated[int, kinds.POSITIVE_COUNT] = 4
    """Agent steps for each update."""
    target_update_period: Annotated[int, kinds.POSITIVE_COUNT] = 8000
    """Agent steps between copies to the target network, counted from the first update."""
    epsilon_eval: Annotated[float, kinds.PROBABILITY] = 0.001
    """The probability of a random action in evaluation."""
    optimizer: parts.Optimizer = parts.default_adam(5e-5)
    """Bindings of the default's class apply to it too. docs/agents.md has each agent's values."""
    torso: parts.Torso = dataclasses.field(default_factory=ConvTorso)
    """The network below the head. On vectors, `DenseTorso` replaces any other shipped torso."""
    pixel_scale: Annotated[float, kinds.POSITIVE] = 255.0
    """What pixels are divided by. Vectors and boolean grids are not scaled."""
    subtract_background: Annotated[bool, kinds.BOOLEAN] = False
    """First subtract the data's median frame, which checkpoints then keep. Online, it is the median
    of 1,000 steps of a random policy."""
    double_dqn: Annotated[bool, kinds.BOOLEAN] = False
    """The online network picks the next action, and the target network values it."""
    replay_scheme: Annotated[str, kinds.one_of("uniform")] = "uniform"
    """Dopamine's prioritised replay is not here."""
    summary_writing_frequency: Annotated[int, kinds.COUNT, Role.NO_EFFECT] = 500
    """Losses are logged once an iteration."""

    def build(self, spec: DataSpec) -> QLearner:
        return QLearner(
            network=self.build_network(spec),
            penalties=self.build_penalties(),
            optimizer=copy.copy(self.optimizer),
            update_period=self.update_period,
            target_update_period=self.target_update_period,
            precision=self.dtype,
            double_q=self.double_dqn,
        )

    def build_network(self, spec: DataSpec, **options: Any) -> QNetwork:
        """`options` are further fields of the network, which a subclass may pass."""
        head = self.build_head()
        if spec.games:
            options["games"] = spec.games
        return (MultiGameQNetwork if spec.games else QNetwork)(
            spec.observations,
            spec.num_actions,
            self.pixel_scale if spec.observations.is_pixels else 1.0,
            copy.copy(self.torso),
            head,
            self.initializer,
            table=spec.table,
            standardization=spec.standardization,
            reward_unit=spec.reward_unit if head.predicts_returns else 1.0,
            **options,
        )

    @abc.abstractmethod
    def build_head(self) -> Head: ...

    def build_penalties(self) -> tuple[Penalty, ...]:
        return ()

    def for_observations(self, spec: ObservationSpec) -> Self:
        return dataclasses.replace(self, torso=parts.torso_for(spec, self.torso))
