"""Heads turn features into values, and bring the TD loss that trains them."""

import dataclasses
from typing import NamedTuple

import numpy as np

from batch_rl.backend import Tensor, ops
from batch_rl.data.batch import Batch
from batch_rl.learning import fast_losses, layers, losses
from batch_rl.learning.arrays import Arrays


class Outputs(NamedTuple):
    q_values: Tensor  # [B, A]
    distribution: Tensor  # [B, A, N]
    features: Tensor  # [B, F]


@dataclasses.dataclass(frozen=True)
class QuantileHead:
    """QR-DQN (Dabney et al. 2018): N quantiles of each action's return, whose mean is Q."""

    num_actions: int
    num_atoms: int
    kappa: float

    def init(self, num_features: int, rng: np.random.Generator) -> Arrays:
        shape = (num_features, self.num_actions * self.num_atoms)
        return layers.initial_weights("head", shape, rng)

    def __call__(self, weights: Arrays, features: Tensor) -> Outputs:
        flat = layers.dense(weights, "head", features)
        quantiles = ops.reshape(flat, (-1, self.num_actions, self.num_atoms))
        return Outputs(ops.mean(quantiles, axis=2), quantiles, features)

    def td_loss(self, batch: Batch, outputs: Outputs, next_target: Outputs) -> Tensor:
        """The target network both picks the next action and values it."""
        next_action = ops.argmax(next_target.q_values, axis=1)
        next_quantiles = losses.at_action(next_target.distribution, next_action)
        targets = batch.reward[:, None] + batch.discount[:, None] * next_quantiles
        quantiles = losses.at_action(outputs.distribution, batch.action)
        return fast_losses.quantile_huber(quantiles, targets, self.kappa)
