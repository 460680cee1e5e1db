"""TD3+BC (Fujimoto and Gu 2021): TD3, whose actor also clones the data.

Here actions lie in [-1, 1]. Shapes use B for the batch, and D for an action's size.
"""

import copy
import dataclasses
from typing import Annotated

from batch_rl.agents.continuous import ActorCriticAgent
from batch_rl.agents.continuous_learner import ContinuousLearner
from batch_rl.backend import Tensor, ops
from batch_rl.config.registry import configurable
from batch_rl.data.batch import Batch
from batch_rl.learning.actor_critic import standard_normal
from batch_rl.learning.arrays import Arrays
from batch_rl.learning.context import ContinuousContext
from batch_rl.learning.data_spec import DataSpec
from batch_rl.util import kinds

_SMALLEST_SCALE = 1e-8  # Of Q, which the actor's loss divides by.


@configurable("batch_rl.continuous.agent.TD3BCAgent")
@dataclasses.dataclass(kw_only=True, unsafe_hash=True)
class TD3BCAgent(ActorCriticAgent):
    """TD3+BC (Fujimoto and Gu 2021)."""

    agent_name = "td3_bc"
    label = "TD3+BC"

    alpha: Annotated[float, kinds.NOT_NEGATIVE] = 2.5
    """The weight of Q, in units of its own size, against cloning. 0 only clones."""
    policy_noise: Annotated[float, kinds.NOT_NEGATIVE] = 0.2
    """The deviation of the noise on the target's action."""
    noise_clip: Annotated[float, kinds.NOT_NEGATIVE] = 0.5
    """The largest size of that noise."""
    policy_freq: Annotated[int, kinds.POSITIVE_COUNT] = 2
    """Updates of the critics for each of the actor and the target networks."""
    standardize: Annotated[bool | None, kinds.SWITCH] = True
    """Scale each feature by the data's mean and deviation, which is part of the method."""

    def describe(self) -> str:
        return f"alpha {self.alpha:g}"

    def build(self, spec: DataSpec) -> "TD3BC":
        network = self.build_network(spec, actor_kind="deterministic", num_critics=2)
        return TD3BC(network, copy.copy(self))


class TD3BC(ContinuousLearner[TD3BCAgent]):
    networks_with_targets = ("actor", "critic")

    def critic_loss(self, context: ContinuousContext) -> tuple[Tensor, Arrays]:
        """TD3's: the lower target critic values the target actor's action, smoothed by noise."""
        batch, agent = context.batch, self.agent
        normal = ops.reshape(standard_normal(context.noise), batch.action.shape)
        smoothing = ops.clip(agent.policy_noise * normal, -agent.noise_clip, agent.noise_clip)
        next_action = self.network.action(context.target_weights, batch.next_observation)
        next_action = ops.clip(next_action + smoothing, -1, 1)
        future = ops.min(context.target_q_at(batch.next_observation, next_action), axis=0)
        target = agent.learned_reward(batch.reward) + batch.discount * future

        values = context.q_at(batch.observation, batch.action)
        errors = ops.mean(ops.square(values - target), axis=1)
        return ops.sum(errors), {"td_loss": ops.mean(errors), "dataset_q": ops.mean(values)}

    def actor_loss(self, context: ContinuousContext) -> tuple[Tensor, Arrays]:
        """Equations 3 and 5. As in the authors' code, Q's size is taken at the actor's actions."""
        batch = context.batch
        action = context.action_at(batch.observation)
        value = context.q_at(batch.observation, action, num_critics=1)
        scale = ops.stop_gradient(ops.maximum(ops.mean(ops.abs(value)), _SMALLEST_SCALE))
        cloning = ops.mean(ops.square(action - batch.action))
        loss = cloning - self.agent.alpha * ops.mean(value) / scale
        return loss, {"actor_loss": loss}

    def step(self, state: Arrays, batch: Batch, noise: Tensor) -> tuple[Arrays, Arrays]:
        """The metrics' gradient is the critics'."""
        agent, count = self.agent, state["step"] + 1
        rates = {"critic": agent.qf_lr, "penalty": agent.qf_lr}
        state, metrics = self.descend(self.critic_loss, state, batch, noise, rates)

        def delayed() -> tuple[Arrays, Tensor]:
            rates, own_count = {"actor": agent.policy_lr}, count // agent.policy_freq
            after, own = self.descend(self.actor_loss, state, batch, noise, rates, own_count)
            # It stands for the updates in between too, so that an iteration's mean is right.
            loss = agent.policy_freq * own["actor_loss"]
            return self.move_targets(after, agent.soft_target_tau), loss

        is_due = count % agent.policy_freq == 0
        after, loss = ops.cond(is_due, delayed, lambda: (state, ops.zeros((), "float32")))
        return after, metrics | {"actor_loss": loss}

    @property
    def own_metric_names(self) -> list[str]:
        return ["td_loss", "actor_loss", "dataset_q"]

    def own_noise_size(self, batch_size: int) -> int:
        return batch_size * self.network.action_size
