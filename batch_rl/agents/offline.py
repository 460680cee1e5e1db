"""What the agents of `batch-rl train` share. Each becomes CQL with `minq_weight` above zero."""

import dataclasses
import math
from typing import Annotated, Any

from batch_rl.agents.base import OfflineAgent, QLearning
from batch_rl.learning import cql
from batch_rl.learning.data_spec import DataSpec
from batch_rl.learning.networks import QNetwork
from batch_rl.learning.penalties import DR3, Penalty
from batch_rl.util import kinds
from batch_rl.util.errors import BatchRLError
from batch_rl.util.settings import Role


@dataclasses.dataclass(kw_only=True)
class FixedReplayAgent(QLearning, OfflineAgent):
    """Q-learning with penalties, on a fixed dataset."""

    command = "train"
    gin_name = "FixedReplayAgent"
    aliases = {"min_q_weight": "minq_weight"}  # noqa: RUF012

    minq_weight: Annotated[float, kinds.NOT_NEGATIVE] = 0.0
    """Alpha, the weight of CQL's penalty: see docs/cql.md. `min_q_weight` is the same setting, and
    the last binding of either wins."""
    lagrange_thresh: Annotated[float, kinds.NUMBER] = -1.0
    """From 0 up, a multiplier of `minq_weight` is tuned to hold the weighted penalty here."""
    dr3_weight: Annotated[float, kinds.NOT_NEGATIVE] = 0.0
    """The weight of DR3's penalty on the features."""
    normalize_features: Annotated[bool, kinds.BOOLEAN] = False
    """Divide the torso's features by their L2 norm."""
    standardize: Annotated[bool, kinds.BOOLEAN] = False
    """For vectors: scale the features and rewards by the data's own, inside the network. See
    docs/tables.md#training."""
    replay_suffix: Annotated[int | None, kinds.optional(kinds.SHARD_NUMBER)] = None
    """Train on this shard only. 0 is a shard too."""

    min_replay_history: Annotated[int, kinds.COUNT, Role.NO_EFFECT] = 20000
    """Only an online agent needs it."""
    epsilon_train: Annotated[float, kinds.PROBABILITY, Role.NO_EFFECT] = 0.01
    """Only an online agent needs it."""
    epsilon_decay_period: Annotated[int, kinds.COUNT, Role.NO_EFFECT] = 250000
    """Only an online agent needs it."""

    def check(self) -> None:
        if self.lagrange_thresh >= 0 and not self.minq_weight:
            raise BatchRLError(
                f"{self.gin_name}.lagrange_thresh tunes a multiple of minq_weight, which is 0. "
                "Bind minq_weight too."
            )

    def build_penalties(self) -> tuple[Penalty, ...]:
        return (*self._own_penalties(), *self.penalties)

    def _own_penalties(self) -> list[Penalty]:
        """CQL's penalty is always among them, so that it is logged even at weight 0."""
        penalties: list[Penalty] = []
        if self.lagrange_thresh < 0:
            penalties.append(cql.Conservative(weight=self.minq_weight))
        else:
            threshold = self.lagrange_thresh
            penalties.append(cql.LagrangeConservative(threshold, weight=self.minq_weight))
        if self.dr3_weight:
            penalties.append(DR3(weight=self.dr3_weight))
        return penalties

    def build_network(self, spec: DataSpec, **options: Any) -> QNetwork:
        return super().build_network(spec, normalize_features=self.normalize_features, **options)

    def describe(self) -> str:
        return f"minq_weight {self.minq_weight} ({'CQL' if self.minq_weight else 'no CQL'})"

    def global_step_after(self, training_steps: int) -> int:
        """As in Dopamine, an update falls on every agent step that `update_period` divides."""
        return math.ceil(training_steps / self.update_period)
