"""The losses of continuous CQL: Kumar et al. 2020, appendix F."""

import dataclasses
import math
from typing import NamedTuple

from batch_rl.backend import Tensor, ops
from batch_rl.data.batch import Batch
from batch_rl.learning import losses
from batch_rl.learning.arrays import Arrays
from batch_rl.learning.continuous.networks import ActorCritic, TanhGaussian

ACTIONS_IN_MAX_BACKUP = 10
LOG_ALPHA, LOG_MULTIPLIER = "penalty/log_alpha", "penalty/log_multiplier"


class Noise(NamedTuple):
    """What an update's actions are drawn from. All but `uniform` are standard normal."""

    uniform: Tensor  # [B, N, D], in (-1, 1)
    policy: Tensor  # [B, N, D], for the policy at s
    next_policy: Tensor  # [B, N, D], for the policy at s'
    backup: Tensor  # [B, 1 or ACTIONS_IN_MAX_BACKUP, D], for the Bellman target
    actor: Tensor  # [B, 1, D], for the actor's loss


@dataclasses.dataclass(frozen=True)
class Objective:
    """The losses of the critics and of the actor. `ContinuousCQLAgent` explains each field."""

    network: ActorCritic
    min_q_weight: float
    min_q_version: int
    temp: float
    lagrange_thresh: float
    max_q_backup: bool
    deterministic_backup: bool
    reward_scale: float
    reward_shift: float
    target_entropy: float
    precision: str = "float32"

    def critic_loss(
        self, weights: Arrays, target_weights: Arrays, batch: Batch, noise: Noise
    ) -> tuple[Tensor, Arrays]:
        """Gives the squared error plus the weighted penalty, summed over the critics, and metrics.

        Args:
            weights: of the actor and the critics, with the multipliers' logarithms.
            target_weights: of the target critics.
            batch: B transitions, with actions [B, D].
            noise: for the candidate actions and the Bellman target.
        """
        target = self.bellman_target(weights, target_weights, batch, noise)
        actions = batch.action[:, None, :]
        if self.min_q_weight:
            candidates, log_density = self.candidates(weights, batch, noise)
            actions = ops.concatenate([actions, candidates], axis=1)
        values = self.network.critics(weights, batch.observation, actions, self.precision)
        dataset_q = values[:, :, 0]

        errors = ops.mean(ops.square(dataset_q - target), axis=1)
        loss = ops.sum(errors)
        metrics = {"td_loss": ops.mean(errors), "dataset_q": ops.mean(dataset_q)}
        if self.min_q_weight:
            gaps = self.gaps(values, log_density)
            metrics["minq_loss"] = ops.mean(gaps)
            if self.lagrange_thresh < 0:
                loss += ops.sum(self.min_q_weight * gaps)
            else:
                excess = ops.sum(self.min_q_weight * gaps - self.lagrange_thresh)
                loss += losses.lagrangian(weights[LOG_MULTIPLIER], excess)
        return loss, metrics

    def bellman_target(
        self, weights: Arrays, target_weights: Arrays, batch: Batch, noise: Noise
    ) -> Tensor:
        """r + discount * the lowest target critic's value at s'. It is [B], with no gradient."""
        next_policy = self.network.actor(weights, batch.next_observation)
        actions, log_density = next_policy.sample(noise.backup)
        values = self.network.critics(
            target_weights, batch.next_observation, actions, self.precision
        )
        value = ops.min(ops.max(values, axis=2), axis=0)  # Only max_q_backup draws several.
        if not (self.deterministic_backup or self.max_q_backup):
            value -= ops.exp(weights[LOG_ALPHA]) * log_density[:, 0]
        reward = self.reward_scale * batch.reward + self.reward_shift
        return ops.stop_gradient(reward + batch.discount * value)

    def candidates(self, weights: Arrays, batch: Batch, noise: Noise) -> tuple[Tensor, Tensor]:
        """The actions to push down, [B, 3N, D], and the log densities they were drawn with."""
        uniform = ops.full(noise.uniform.shape[:2], -self.network.action_size * math.log(2))
        drawn = [
            (noise.uniform, uniform),
            self.network.actor(weights, batch.observation).sample(noise.policy),
            self.network.actor(weights, batch.next_observation).sample(noise.next_policy),
        ]
        actions, log_density = (ops.concatenate(x, axis=1) for x in zip(*drawn, strict=True))
        return ops.stop_gradient(actions), ops.stop_gradient(log_density)

    def gaps(self, values: Tensor, log_density: Tensor) -> Tensor:
        """Gives each critic's unweighted penalty, [critics].

        Args:
            values: [critics, B, 1 + 3N], of the data's action and then of the candidates.
            log_density: [B, 3N], with which the candidates were drawn.
        """
        if self.min_q_version == 3:
            scores = values[:, :, 1:] / self.temp - log_density
        else:
            scores = values / self.temp
        return ops.mean(self.temp * ops.logsumexp(scores, axis=2) - values[:, :, 0], axis=1)

    def actor_loss(
        self, weights: Arrays, batch: Batch, noise: Noise, is_cloning: Tensor
    ) -> tuple[Tensor, Arrays]:
        """Gives the actor's loss plus the loss that tunes alpha, the entropy's weight, and metrics.

        Args:
            weights: as for `critic_loss`. The critics get no gradient.
            batch: B transitions, with actions [B, D].
            noise: for the actor's own action.
            is_cloning: a scalar. If true, the data's log-likelihood takes the place of Q.
        """
        policy: TanhGaussian = self.network.actor(weights, batch.observation)
        action, log_density = policy.sample(noise.actor)
        fixed = {name: ops.stop_gradient(weight) for name, weight in weights.items()}
        values = self.network.critics(fixed, batch.observation, action, self.precision)
        value = ops.mean(ops.min(values, axis=0))
        likelihood = ops.mean(policy.log_density(batch.action[:, None, :]))

        entropy, alpha = -ops.mean(log_density), ops.exp(fixed[LOG_ALPHA])
        loss = -alpha * entropy - ops.where(is_cloning, likelihood, value)
        alpha_loss = weights[LOG_ALPHA] * ops.stop_gradient(entropy - self.target_entropy)
        return loss + alpha_loss, {"actor_loss": loss, "policy_q": value, "entropy": entropy}
