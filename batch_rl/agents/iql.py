"""Implicit Q-learning (Kostrikov et al. 2022), for discrete actions."""

import dataclasses
from typing import Annotated, Any, ClassVar

from batch_rl import backend
from batch_rl.agents.offline import FixedReplayAgent
from batch_rl.backend import Tensor, ops
from batch_rl.config.registry import configurable
from batch_rl.learning import losses
from batch_rl.learning.context import Context, Outputs
from batch_rl.learning.data_spec import DataSpec
from batch_rl.learning.heads import Head
from batch_rl.learning.losses import at_action
from batch_rl.learning.networks import QNetwork
from batch_rl.util import kinds

_Q, _POLICY, _VALUE = range(3)


@dataclasses.dataclass(frozen=True)
class IQLHead(Head, kind="iql"):
    """Kostrikov et al. 2022. No loss asks for the value of an action that the data did not take.

    Each action has three outputs: Q, the policy's logit, and a part of V, which is their mean.
    """

    uses_target_network: ClassVar[bool] = False  # It uses the one at s, and not the one at s'.
    loss_names: ClassVar[tuple[str, ...]] = ("td_loss", "value_loss", "policy_loss")

    expectile: float
    beta: float

    @property
    def width(self) -> int:
        return 3

    def q_values(self, distribution: Tensor) -> Tensor:
        return distribution[:, :, _Q]

    def best_action(self, outputs: Outputs) -> Tensor:
        return backend.argmax(_logits(outputs), axis=1)

    def value_loss(self, context: Context) -> Tensor:
        """Equation 5: V regresses on an upper expectile of the data's Q-values."""
        return losses.expectile(_advantage(context), self.expectile)

    def td_loss(self, context: Context) -> Tensor:
        """Equation 6: Q regresses on r + gamma * V(s')."""
        batch = context.batch
        target = batch.reward + batch.discount * ops.stop_gradient(_value(context.next_online))
        return ops.mean(ops.square(target - at_action(context.online.q_values, batch.action)))

    def policy_loss(self, context: Context) -> Tensor:
        """Equation 7: cloning, in which a better action counts for more."""
        log_policy = ops.log_softmax(_logits(context.online), axis=1)
        log_likelihood = at_action(log_policy, context.batch.action)
        return losses.advantage_weighted(log_likelihood, _advantage(context), self.beta)


def _logits(outputs: Outputs) -> Tensor:
    return outputs.among_allowed(outputs.distribution[:, :, _POLICY])


def _value(outputs: Outputs) -> Tensor:
    return ops.mean(outputs.distribution[:, :, _VALUE], axis=1)


def _advantage(context: Context) -> Tensor:
    """The target network's Q(s, a), less V(s)."""
    return at_action(context.target.q_values, context.batch.action) - _value(context.online)


@configurable("batch_rl.fixed_replay.agents.iql_agent.FixedReplayIQLAgent")
@dataclasses.dataclass(kw_only=True)
class FixedReplayIQLAgent(FixedReplayAgent):
    """Implicit Q-learning (Kostrikov et al. 2022), for discrete actions."""

    agent_name = "iql"
    label = "IQL"

    expectile: Annotated[float, kinds.DECAY] = 0.7
    """V learns this expectile of the data's Q-values. 0.5 is their mean, and 1 their maximum."""
    beta: Annotated[float, kinds.NOT_NEGATIVE] = 3.0
    """The policy clones each action with the weight exp(`beta` * (Q - V)), up to 100."""
    share_torso: Annotated[bool, kinds.BOOLEAN] = False
    """One network for Q, V and the policy, in place of three."""

    def build_head(self) -> Head:
        return IQLHead(self.expectile, self.beta)

    def build_network(self, spec: DataSpec, **options: Any) -> QNetwork:
        num_towers = 1 if self.share_torso else self.build_head().width
        return super().build_network(spec, num_towers=num_towers, **options)
