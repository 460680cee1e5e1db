"""Implicit Q-learning (Kostrikov et al. 2022), for continuous actions.

No loss asks for the value of an action that the data did not take.
"""

import copy
import dataclasses
import math
from typing import Annotated

import numpy as np

from batch_rl.agents.continuous import ActorCriticAgent
from batch_rl.agents.continuous_learner import ContinuousLearner
from batch_rl.backend import Tensor, ops
from batch_rl.config.registry import configurable
from batch_rl.data.batch import Batch
from batch_rl.learning import losses
from batch_rl.learning.arrays import Arrays
from batch_rl.learning.context import ContinuousContext
from batch_rl.learning.data_spec import DataSpec
from batch_rl.util import kinds
from batch_rl.util.errors import BatchRLError


@configurable("batch_rl.continuous.agent.ContinuousIQLAgent")
@dataclasses.dataclass(kw_only=True, unsafe_hash=True)
class ContinuousIQLAgent(ActorCriticAgent):
    """Implicit Q-learning (Kostrikov et al. 2022)."""

    agent_name = "iql"
    label = "IQL"

    expectile: Annotated[float, kinds.DECAY] = 0.7
    """V learns this expectile of the data's Q-values. 0.5 is their mean, and 1 their maximum."""
    beta: Annotated[float, kinds.NOT_NEGATIVE] = 3.0
    """The actor clones each action with the weight exp(`beta` * (Q - V)), up to 100."""
    return_range: Annotated[float | None, kinds.optional(kinds.POSITIVE)] = None
    """Scale the rewards so that the data's best and worst returns differ by this much. A run that
    starts from other weights keeps their scale."""
    policy_decay_updates: Annotated[int | None, kinds.optional(kinds.POSITIVE_COUNT)] = None
    """The updates in which the actor's rate falls to 0, along a cosine. None keeps it constant."""
    dropout: Annotated[float, kinds.DECAY] = 0.0
    """The fraction of the actor's hidden units that each update drops."""

    def check_length(self, num_updates: int) -> None:
        if num_updates > (self.policy_decay_updates or num_updates):
            raise BatchRLError(
                f"The actor would stop learning after {self.policy_decay_updates:,} of the run's "
                f"{num_updates:,} updates. Raise {self.gin_name}.policy_decay_updates, in a new "
                "run."
            )

    def reward_unit(self, returns: np.ndarray) -> float:
        if self.return_range is None:
            return 1.0
        if len(set(returns)) < 2:
            raise BatchRLError(
                f"{self.gin_name}.return_range needs whole episodes with different returns, and "
                "the data has none. Bind it to None."
            )
        return float(np.ptp(returns)) / self.return_range

    def describe(self) -> str:
        return f"expectile {self.expectile:g}, beta {self.beta:g}"

    def build(self, spec: DataSpec) -> "ContinuousIQL":
        network = self.build_network(spec, actor_kind="gaussian", num_critics=2, has_value=True)
        return ContinuousIQL(network, copy.copy(self))


class ContinuousIQL(ContinuousLearner[ContinuousIQLAgent]):
    def loss(self, context: ContinuousContext) -> tuple[Tensor, Arrays]:
        """The sum of three losses, each of which trains one network."""
        batch, agent, network, weights = context.batch, self.agent, self.network, context.weights

        # Equation 5: V regresses on an upper expectile of the data's Q-values.
        target_q = ops.min(context.target_q_at(batch.observation, batch.action), axis=0)
        advantage = target_q - network.value(weights, batch.observation, agent.dtype)
        value_loss = losses.expectile(advantage, agent.expectile)

        # Equation 6: each critic regresses on r + gamma * V(s').
        future = ops.stop_gradient(network.value(weights, batch.next_observation, agent.dtype))
        target = agent.learned_reward(batch.reward) / network.reward_unit + batch.discount * future
        values = context.q_at(batch.observation, batch.action)
        errors = ops.mean(ops.square(values - target), axis=1)

        # Equation 7: cloning, in which a better action counts for more.
        policy = network.actor(weights, batch.observation, self._dropout_masks(context.noise))
        log_density = policy.log_density(batch.action[:, None, :])[:, 0]
        actor_loss = losses.advantage_weighted(log_density, advantage, agent.beta)

        return value_loss + ops.sum(errors) + actor_loss, {
            "td_loss": ops.mean(errors),
            "value_loss": value_loss,
            "actor_loss": actor_loss,
            "dataset_q": network.reward_unit * ops.mean(values),
        }

    def step(self, state: Arrays, batch: Batch, noise: Tensor) -> tuple[Arrays, Arrays]:
        """All gradients are taken at the same weights. The authors step V first."""
        agent, actor_rate = self.agent, self.agent.policy_lr
        if agent.policy_decay_updates:
            progress = ops.cast(state["step"], "float32") / agent.policy_decay_updates
            actor_rate *= (1 + ops.cos(math.pi * progress)) / 2
        rates = {"actor": actor_rate, "": agent.qf_lr}
        state, metrics = self.descend(self.loss, state, batch, noise, rates)
        return self.move_targets(state, agent.soft_target_tau), metrics

    @property
    def own_metric_names(self) -> list[str]:
        return ["td_loss", "value_loss", "actor_loss", "dataset_q"]

    def own_noise_size(self, batch_size: int) -> int:
        return batch_size * sum(self.agent.hidden_sizes) if self.agent.dropout else 0

    def _dropout_masks(self, noise: Tensor) -> list[Tensor]:
        """For each hidden layer, [B, its size]."""
        sizes, rate = self.agent.hidden_sizes, self.agent.dropout
        if not rate:
            return []
        kept = ops.cast(ops.reshape(noise, (-1, sum(sizes))) > rate, "float32") / (1 - rate)
        return [
            kept[:, end - size : end] for size, end in zip(sizes, np.cumsum(sizes), strict=True)
        ]
