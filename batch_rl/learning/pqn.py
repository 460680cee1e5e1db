"""PQN (Gallici et al. 2024): Q(lambda) on fresh rollouts, with no replay and no target network.

T counts a rollout's steps, and E its environments.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from batch_rl import backend
from batch_rl.backend import Tensor, ops
from batch_rl.learning import losses, optimizers
from batch_rl.learning.arrays import Arrays, nest, select
from batch_rl.learning.networks import QNetwork
from batch_rl.learning.recurrent import RecurrentQNetwork
from batch_rl.util import seeding


def lambda_returns(
    reward: np.ndarray,
    game_over: np.ndarray,
    episode_over: np.ndarray,
    max_q: np.ndarray,
    gamma: float,
    q_lambda: float,
) -> np.ndarray:
    """Gives the targets of Q(lambda), [T, E].

    After an episode's last step comes one that only resets. Its `max_q` is that of the episode's
    last observation, so a time limit bootstraps from it. Its own return means nothing.

    Args:
        reward: [T, E].
        game_over: [T, E], true where the step ended the game, so that nothing follows.
        episode_over: [T, E], true there and at a time limit.
        max_q: [T + 1, E], the highest Q-value before each step, and after the last.
        gamma: the discount.
        q_lambda: 0 gives one-step targets, and 1 the rollout's whole returns.
    """
    returns, following = np.zeros(reward.shape, np.float32), max_q[-1]
    for t in reversed(range(len(reward))):
        mixed = q_lambda * following + (1 - q_lambda) * max_q[t + 1]
        future = np.where(episode_over[t], max_q[t + 1], mixed)
        goes_on = ~game_over[t]
        following = reward[t] + gamma * goes_on * future
        returns[t] = following
    return returns


class Minibatch(NamedTuple):
    """B steps of a rollout, [B, ...]. For an LSTM, B environments' whole sequences, [T, B, ...]."""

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
    # For `init`: a `background` to subtract.
    initial_state: Arrays = dataclasses.field(default_factory=dict, compare=False)

    metric_names = ("td_loss", "mean_q")

    def init(self, seed: int) -> Arrays:
        weights = self.network.init(seeding.generator(seed, seeding.Purpose.WEIGHTS))
        blank = np.zeros(self.network.observation_shape, np.float32)
        return {
            **nest("online", weights),
            **nest("optimizer", self.optimizer.init(weights)),
            "background": self.initial_state.get("background", blank),
            "step": np.zeros((), np.int32),
        }

    def loss(
        self, weights: Arrays, batch: Minibatch, background: Tensor = 0.0
    ) -> tuple[Tensor, Tensor]:
        """The mean squared error over the steps that were played, and the metrics."""
        if isinstance(self.network, RecurrentQNetwork):
            centered = ops.cast(batch.observation, "float32") - background
            q_values = self.network.unroll(
                weights, centered, batch.memory, batch.is_first, self.precision
            )
        else:
            q_values = self.network(weights, background, batch.observation, self.precision).q_values
        value = losses.at_action(q_values, ops.ravel(batch.action))
        mask = ops.cast(ops.ravel(batch.is_played), "float32")
        weight = mask / ops.maximum(ops.sum(mask), 1.0)
        loss = ops.sum(weight * ops.square(ops.ravel(batch.target) - value))
        return loss, ops.stack([loss, ops.sum(weight * value)])

    def update(self, state: Arrays, batch: Minibatch, rate: Tensor) -> tuple[Arrays, Tensor]:
        """Takes one step at the learning rate `rate`. Gives the next state, and the metrics."""
        weights, step = select("online", state), state["step"] + 1
        (_, metrics), gradients = backend.value_and_grad(
            lambda w: self.loss(w, batch, state["background"]), weights
        )
        weights, moments = backend.fuse(self._apply_clipped)(
            weights, gradients, select("optimizer", state), step, rate
        )
        changed = nest("online", weights) | nest("optimizer", moments) | {"step": step}
        return state | changed, metrics

    def _apply_clipped(
        self, weights: Arrays, gradients: Arrays, moments: Arrays, step: Tensor, rate: Tensor
    ) -> tuple[Arrays, Arrays]:
        clipped = optimizers.clip_by_norm(gradients, self.max_grad_norm)
        return self.optimizer.apply(weights, clipped, moments, step, rate)
