"""Gradient steps of continuous CQL."""

import dataclasses
import itertools
import math
import sys

import numpy as np

from batch_rl import backend
from batch_rl.backend import Tensor, ops
from batch_rl.data.batch import Batch
from batch_rl.learning.arrays import Arrays, nest, row, select
from batch_rl.learning.continuous.objective import (
    ACTIONS_IN_MAX_BACKUP,
    LOG_ALPHA,
    LOG_MULTIPLIER,
    Noise,
    Objective,
)
from batch_rl.learning.optimizers import adam
from batch_rl.util import seeding

_BELOW_ONE = 1 - 2.0**-23  # At 1, which the noise can be, erfinv is infinite.


@dataclasses.dataclass(frozen=True)
class ContinuousLearner:
    """It has `QLearner`'s interface. All gradients of an update are taken at the same weights."""

    objective: Objective
    batch_size: int
    num_random: int
    bc_iters: int
    policy_lr: float  # Also alpha's.
    qf_lr: float  # Also the Lagrange multiplier's.
    soft_target_tau: float

    @property
    def metric_names(self) -> list[str]:
        penalty = ["minq_loss"] if self.objective.min_q_weight else []
        return [
            "td_loss",
            *penalty,
            "actor_loss",
            "dataset_q",
            "policy_q",
            "entropy",
            *self._multipliers,
        ]

    @property
    def noise_size(self) -> int:
        return self.batch_size * sum(self._actions_per_state) * self.objective.network.action_size

    def init(self, seed: int) -> Arrays:
        weights = self.objective.network.init(seeding.generator(seed, seeding.Purpose.WEIGHTS))
        target = {name: weight for name, weight in weights.items() if name.startswith("critic")}
        weights |= {name: np.zeros((), np.float32) for name in self._multipliers}
        return {
            **nest("online", weights),
            **nest("target", target),
            **nest("optimizer", adam(self.qf_lr).init(weights)),
            "step": np.zeros((), np.int32),
        }

    def longest_block(self, step: int) -> int:
        """There is no limit: the target networks move with every update."""
        return sys.maxsize

    def update(self, state: Arrays, block: Batch, noise: Tensor) -> tuple[Arrays, Tensor]:
        """Takes a gradient step on each batch of a block, as `QLearner.update` does."""

        def step(i: Tensor, carried: tuple[Arrays, Tensor]) -> tuple[Arrays, Tensor]:
            state, sums = carried
            state, metrics = self._gradient_step(state, row(block, i), self.shaped(noise[i]))
            return state, sums + ops.stack([metrics[name] for name in self.metric_names])

        carried = state, ops.zeros((len(self.metric_names),), "float32")
        if block.action.shape[0] == 1:  # As with any large batch. A loop of one only costs.
            return step(0, carried)
        state, sums = ops.fori_loop(0, block.action.shape[0], step, carried)
        return state, sums

    def shaped(self, noise: Tensor) -> Noise:
        """Turns one update's random numbers into the noise from which actions are drawn.

        Args:
            noise: [noise_size], uniform on (0, 1].
        """
        shape = (self.batch_size, -1, self.objective.network.action_size)
        signed = ops.reshape(ops.minimum(2 * noise - 1, _BELOW_ONE), shape)
        edges = list(itertools.accumulate(self._actions_per_state, initial=0))
        uniform, *rest = (signed[:, start:stop] for start, stop in itertools.pairwise(edges))
        return Noise(uniform, *(math.sqrt(2) * ops.erfinv(part) for part in rest))

    @property
    def _actions_per_state(self) -> list[int]:
        """How many actions are drawn for each state, in the order of `Noise`'s fields."""
        candidates = self.num_random if self.objective.min_q_weight else 0
        backup = ACTIONS_IN_MAX_BACKUP if self.objective.max_q_backup else 1
        return [candidates, candidates, candidates, backup, 1]

    @property
    def _multipliers(self) -> list[str]:
        """The names of the scalars that are trained with the networks."""
        return [LOG_ALPHA, LOG_MULTIPLIER] if self.objective.lagrange_thresh >= 0 else [LOG_ALPHA]

    def _gradient_step(self, state: Arrays, batch: Batch, noise: Noise) -> tuple[Arrays, Arrays]:
        online, target = select("online", state), select("target", state)

        def loss(weights: Arrays) -> tuple[Tensor, Arrays]:
            is_cloning = state["step"] < self.bc_iters
            critic_loss, critic_metrics = self.objective.critic_loss(weights, target, batch, noise)
            actor_loss, actor_metrics = self.objective.actor_loss(weights, batch, noise, is_cloning)
            return critic_loss + actor_loss, critic_metrics | actor_metrics

        (_, metrics), gradients = backend.value_and_grad(loss, online)
        metrics |= {name: online[name] for name in self._multipliers}
        return backend.fuse(self._apply)(state, gradients), metrics

    def _apply(self, state: Arrays, gradients: Arrays) -> Arrays:
        """Adam's step, at the actor's rate or the critics'. Then the targets' Polyak step."""
        online, moments = select("online", state), select("optimizer", state)
        step = state["step"] + 1
        actor_names = {name for name in online if name.startswith("actor/") or name == LOG_ALPHA}
        critic_names = online.keys() - actor_names
        for rate, names in ((self.policy_lr, actor_names), (self.qf_lr, critic_names)):
            own = {name: gradients[name] for name in sorted(names)}
            new_weights, new_moments = adam(rate).apply(online, own, moments, step)
            online, moments = online | new_weights, moments | new_moments
        tau = self.soft_target_tau
        target = {name: w + tau * (online[name] - w) for name, w in select("target", state).items()}
        return {
            **nest("online", online),
            **nest("target", target),
            **nest("optimizer", moments),
            "step": step,
        }
