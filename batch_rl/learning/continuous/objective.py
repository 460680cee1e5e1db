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
    """Each is [B, some, D]. All but the first are standard normal."""

    uniform: Tensor  # num_random, in (-1, 1)
    here: Tensor  # num_random, for the policy at s
    there: Tensor  # num_random, for the policy at s'
    backup: Tensor  # 1, or ACTIONS_IN_MAX_BACKUP
    actor: Tensor  # 1


@dataclasses.dataclass(frozen=True)
class Objective:
    """docs/gin.md explains each field."""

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
        """The sum over the critics, and the means of its parts."""
        target = self.bellman_target(weights, target_weights, batch, noise)
        actions = batch.action[:, None, :]
        if self.min_q_weight:
            candidates, log_density = self.candidates(weights, batch, noise)
            actions = ops.concatenate([actions, candidates], axis=1)
        values = self.network.critics(weights, batch.observation, actions, self.precision)
        of_data = values[:, :, 0]

        errors = ops.mean(ops.square(of_data - target), axis=1)
        loss, metrics = (
            ops.sum(errors),
            {"td_loss": ops.mean(errors), "dataset_q": ops.mean(of_data)},
        )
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
        actions, log_density = self.network.actor(weights, batch.next_observation).sample(
            noise.backup
        )
        values = self.network.critics(
            target_weights, batch.next_observation, actions, self.precision
        )
        value = ops.min(ops.max(values, axis=2), axis=0)  # Without max_q_backup, of one action.
        if not (self.deterministic_backup or self.max_q_backup):
            value -= ops.exp(weights[LOG_ALPHA]) * log_density[:, 0]
        reward = self.reward_scale * batch.reward + self.reward_shift
        return ops.stop_gradient(reward + batch.discount * value)

    def candidates(self, weights: Arrays, batch: Batch, noise: Noise) -> tuple[Tensor, Tensor]:
        """The actions to push down, [B, 3N, D], and the log densities they were drawn with."""
        uniform = ops.full(noise.uniform.shape[:2], -self.network.action_size * math.log(2))
        drawn = [
            (noise.uniform, uniform),
            self.network.actor(weights, batch.observation).sample(noise.here),
            self.network.actor(weights, batch.next_observation).sample(noise.there),
        ]
        actions, log_density = (ops.concatenate(x, axis=1) for x in zip(*drawn, strict=True))
        return ops.stop_gradient(actions), ops.stop_gradient(log_density)

    def gaps(self, values: Tensor, log_density: Tensor) -> Tensor:
        """For each critic. `values` is [critics, B, 1 + 3N]: the data's action comes first."""
        if self.min_q_version == 3:
            scores = values[:, :, 1:] / self.temp - log_density
        else:
            scores = values / self.temp
        return ops.mean(self.temp * ops.logsumexp(scores, axis=2) - values[:, :, 0], axis=1)

    def actor_loss(
        self, weights: Arrays, batch: Batch, noise: Noise, is_cloning: Tensor
    ) -> tuple[Tensor, Arrays]:
        """With the loss that tunes alpha, the entropy's weight. Neither moves the critics."""
        policy: TanhGaussian = self.network.actor(weights, batch.observation)
        action, log_density = policy.sample(noise.actor)
        fixed = {name: ops.stop_gradient(weight) for name, weight in weights.items()}
        values = self.network.critics(fixed, batch.observation, action, self.precision)
        value = ops.mean(ops.min(values, axis=0))
        likelihood = ops.mean(policy.log_density(batch.action[:, None, :]))

        entropy, alpha = -ops.mean(log_density), ops.exp(fixed[LOG_ALPHA])
        loss = -alpha * entropy - ops.where(is_cloning, likelihood, value)
        tuning = weights[LOG_ALPHA] * ops.stop_gradient(entropy - self.target_entropy)
        return loss + tuning, {"actor_loss": loss, "policy_q": value, "entropy": entropy}
