"""A user's head and penalty. The stored run holds this file's hash, so it must never change."""

import dataclasses

import gin
import numpy as np

from batch_rl.extensions import Context, Head, Penalty, Tensor, at_action, ops


@gin.configurable
@dataclasses.dataclass(frozen=True)
class SquaredErrorHead(Head):
    scale: float = 0.5

    def td_loss(self, context: Context) -> Tensor:
        value = at_action(context.online.q_values, context.batch.action)
        return self.scale * ops.mean(ops.square(self.scalar_target(context) - value))


@gin.configurable
@dataclasses.dataclass(frozen=True)
class NoisyAnchor(Penalty):
    """Pulls the Q-values towards a learned level, with noise on it."""

    noise_size = 1

    def initial_variables(self) -> dict[str, np.ndarray]:
        return {"anchor": np.array(0.5, np.float32)}

    def loss(self, context: Context) -> Tensor:
        level = context.variables["anchor"] + context.noise[0]
        return ops.mean(ops.square(context.online.q_values - level))
