"""Gradient steps of continuous CQL."""

import dataclasses
import itertools
import math
import sys

import numpy as np

from batch_rl import _seeding, backend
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
from batch_rl.learning.optimizers import Adam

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
        penalty = ["minq_loss"] * bool(self.objective.min_q_weight)
        return ["td_loss", *penalty, "actor_loss", "dataset_q", "policy_q", "entropy", *self._tuned]

    @property
    def noise_size(self) -> int:
        return self.batch_size * sum(self._draws) * self.objective.network.action_size

    def init(self, seed: int) -> Arrays:
        weights = self.objective.network.init(_seeding.generator(seed, _seeding.Purpose.WEIGHTS))
        target = {name: weight for name, weight in weights.items() if name.startswith("critic")}
        weights |= {name: np.zeros((), np.float32) for name in self._tuned}
        return {
            **nest("online", weights),
            **nest("target", target),
            **nest("optimizer", _adam(0).init(weights)),
            "step": np.zeros((), np.int32),
        }

    def longest_block(self, step: int) -> int:
        return sys.maxsize

    def update(self, state: Arrays, block: Batch, noise: Tensor) -> tuple[Arrays, Tensor]:
        def step(i: Tensor, carried: tuple[Arrays, Tensor]) -> tuple[Arrays, Tensor]:
            state, metrics = self._descend(carried[0], row(block, i), self.shaped(noise[i]))
            return state, carried[1] + ops.stack([metrics[name] for name in self.metric_names])

        carried = state, ops.zeros((len(self.metric_names),), "float32")
        if block.action.shape[0] == 1:  # As with any large batch. A loop of one only costs.
            return step(0, carried)
        state, sums = ops.fori_loop(0, block.action.shape[0], step, carried)
        return state, sums

    def shaped(self, noise: Tensor) -> Noise:
        """From `noise_size` numbers that are uniform on (0, 1]."""
        shape = (self.batch_size, -1, self.objective.network.action_size)
        signed = ops.reshape(ops.minimum(2 * noise - 1, _BELOW_ONE), shape)
        edges = list(itertools.accumulate(self._draws, initial=0))
        uniform, *rest = (signed[:, start:stop] for start, stop in itertools.pairwise(edges))
        return Noise(uniform, *(math.sqrt(2) * ops.erfinv(part) for part in rest))

    @property
    def _draws(self) -> list[int]:
        """The actions for each state, by field of `Noise`."""
        candidates = self.num_random * bool(self.objective.min_q_weight)
        return [*[candidates] * 3, ACTIONS_IN_MAX_BACKUP if self.objective.max_q_backup else 1, 1]

    @property
    def _tuned(self) -> list[str]:
        return [LOG_ALPHA, *[LOG_MULTIPLIER] * (self.objective.lagrange_thresh >= 0)]

    def _descend(self, state: Arrays, batch: Batch, noise: Noise) -> tuple[Arrays, Arrays]:
        online, target = select("online", state), select("target", state)

        def loss(weights: Arrays) -> tuple[Tensor, Arrays]:
            is_cloning = state["step"] < self.bc_iters
            of_critics, metrics = self.objective.critic_loss(weights, target, batch, noise)
            of_actor, more = self.objective.actor_loss(weights, batch, noise, is_cloning)
            return of_critics + of_actor, metrics | more

        metrics, gradients = backend.value_and_grad(loss, online)
        metrics |= {name: online[name] for name in self._tuned}
        return backend.fuse(self._apply)(state, gradients), metrics

    def _apply(self, state: Arrays, gradients: Arrays) -> Arrays:
        online, moments, step = (
            select("online", state),
            select("optimizer", state),
            state["step"] + 1,
        )
        of_policy = {name for name in online if name.startswith("actor/") or name == LOG_ALPHA}
        for rate, names in ((self.policy_lr, of_policy), (self.qf_lr, online.keys() - of_policy)):
            own = {name: gradients[name] for name in sorted(names)}
            stepped, moved = _adam(rate).apply(online, own, moments, step)
            online, moments = online | stepped, moments | moved
        tau = self.soft_target_tau
        target = {name: w + tau * (online[name] - w) for name, w in select("target", state).items()}
        return {
            **nest("online", online),
            **nest("target", target),
            **nest("optimizer", moments),
            "step": step,
        }


def _adam(rate: float) -> Adam:
    return Adam(rate, beta1=0.9, beta2=0.999, epsilon=1e-8)
