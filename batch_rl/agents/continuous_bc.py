"""Behaviour cloning for continuous actions."""

import copy
import dataclasses

from batch_rl.agents.continuous import ContinuousAgent
from batch_rl.agents.continuous_learner import ContinuousLearner
from batch_rl.backend import Tensor, ops
from batch_rl.config.registry import configurable
from batch_rl.data.batch import Batch
from batch_rl.learning.arrays import Arrays
from batch_rl.learning.context import ContinuousContext
from batch_rl.learning.data_spec import DataSpec


@configurable("batch_rl.continuous.agent.ContinuousBCAgent")
@dataclasses.dataclass(kw_only=True, unsafe_hash=True)
class ContinuousBCAgent(ContinuousAgent):
    """Behaviour cloning: regresses on the data's action, and ignores the rewards."""

    agent_name = "bc"
    label = "BC"

    def describe(self) -> str:
        return "by the squared error"

    def build(self, spec: DataSpec) -> "ContinuousBC":
        network = self.build_network(spec, actor_kind="deterministic", num_critics=0)
        return ContinuousBC(network, copy.copy(self))


class ContinuousBC(ContinuousLearner[ContinuousBCAgent]):
    @property
    def own_metric_names(self) -> list[str]:
        return ["actor_loss"]

    def loss(self, context: ContinuousContext) -> tuple[Tensor, Arrays]:
        batch = context.batch
        error = ops.mean(ops.square(context.action_at(batch.observation) - batch.action))
        return error, {"actor_loss": error}

    def step(self, state: Arrays, batch: Batch, noise: Tensor) -> tuple[Arrays, Arrays]:
        return self.descend(self.loss, state, batch, noise, {"": self.agent.policy_lr})
