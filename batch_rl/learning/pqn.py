"""PQN (Gallici et al. 2024): Q(lambda) on fresh rollouts, with no replay and no target network.

T counts a rollout's steps, and E its environments.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from batch_rl import _seeding, backend
from batch_rl.backend import Tensor, ops
from batch_rl.learning import losses, optimizers
from batch_rl.learning.arrays import Arrays, nest, select
from batch_rl.learning.networks import QNetwork
from batch_rl.learning.recurrent import RecurrentQNetwork


def lambda_returns(
    reward: np.ndarray,
    game_over: np.ndarray,
    episode_over: np.ndarray,
    max_q: np.ndarray,
    gamma: float,
    q_lambda: float,
) -> np.ndarray:
    """The targets. All are [T, E], but `max_q` has one more step, for where the rollout ends.

    After an episode's last step comes one that only resets. Its `max_q` is that of the episode's
    last observation, so a time limit bootstraps from it. Its own return means nothing.
    """
    returns, following = np.zeros(reward.shape, np.float32), max_q[-1]
    for t in reversed(range(len(reward))):
        mixed = q_lambda * following + (1 - q_lambda) * max_q[t + 1]
        future = np.where(episode_over[t], max_q[t + 1], mixed)
        following = returns[t] = reward[t] + gamma * ~game_over[t] * future
    return returns


class Minibatch(NamedTuple):
    """Steps from anywhere, [B, ...]; or for an LSTM, some environments' sequences, [T, B, ...]."""

    observation: Tensor
    action: Tensor
    target: Tensor
    is_played: Tensor  # False for a step that only resets.
    is_first: Tensor
    memory: Tensor  # [B, memory_size], before the first step.


@dataclasses.dataclass(frozen=True)
class PQNLearner:
    network: QNetwork
    max_grad_norm: float
    precision: str = "float32"
    optimizer: optimizers.RAdam = dataclasses.field(default_factory=optimizers.RAdam)

    metric_names = ("td_loss", "mean_q")

    def init(self, seed: int) -> Arrays:
        weights = self.network.init(_seeding.generator(seed, _seeding.Purpose.WEIGHTS))
        return {
            **nest("online", weights),
            **nest("optimizer", self.optimizer.init(weights)),
            "background": np.zeros(self.network.observation_shape, np.float32),
            "step": np.zeros((), np.int32),
        }

    def loss(self, weights: Arrays, batch: Minibatch) -> tuple[Tensor, Tensor]:
        """The mean squared error over the steps that were played, and the metrics."""
        if isinstance(self.network, RecurrentQNetwork):
            sequences = batch.observation, batch.memory, batch.is_first
            q_values = self.network.unroll(weights, *sequences, self.precision)
        else:
            q_values = self.network(weights, 0.0, batch.observation, self.precision).q_values
        action, target, is_played = (ops.ravel(x) for x in batch[1:4])
        value, share = losses.at_action(q_values, action), ops.cast(is_played, "float32")
        share /= ops.maximum(ops.sum(share), 1.0)
        loss = ops.sum(share * ops.square(target - value))
        return loss, ops.stack([loss, ops.sum(share * value)])

    def update(self, state: Arrays, batch: Minibatch, rate: Tensor) -> tuple[Arrays, Tensor]:
        weights, step = select("online", state), state["step"] + 1
        metrics, gradients = backend.value_and_grad(lambda w: self.loss(w, batch), weights)
        weights, moments = backend.fuse(self._descend)(
            weights, gradients, select("optimizer", state), step, rate
        )
        return state | nest("online", weights) | nest("optimizer", moments) | {
            "step": step
        }, metrics

    def _descend(self, weights: Arrays, gradients: Arrays, *rest: Tensor) -> tuple[Arrays, Arrays]:
        clipped = optimizers.clip_by_norm(gradients, self.max_grad_norm)
        return self.optimizer.apply(weights, clipped, *rest)
