"""Optimizers as pure functions, with TensorFlow 1's formulas."""

import dataclasses
from typing import TypeAlias

import numpy as np

from batch_rl.backend import Tensor, ops
from batch_rl.learning.arrays import Arrays, nest


@dataclasses.dataclass(frozen=True)
class Adam:
    """Adam with epsilon added before the bias correction, as in `tf.train.AdamOptimizer`.

    PyTorch and optax add it after. At Atari's large epsilon, that is another optimizer.
    """

    learning_rate: float
    beta1: float
    beta2: float
    epsilon: float
    half_life: int | None = None  # The updates in which the learning rate halves.

    def init(self, weights: Arrays) -> Arrays:
        zeros = {name: np.zeros_like(weight) for name, weight in weights.items()}
        return nest("mean", zeros) | nest("square", zeros)

    def apply(
        self, weights: Arrays, gradients: Arrays, moments: Arrays, step: Tensor
    ) -> tuple[Arrays, Arrays]:
        """Gives the new weights and moments. `step` counts from one."""
        t = ops.cast(step, "float32")
        rate = self.learning_rate * ops.sqrt(1 - self.beta2**t) / (1 - self.beta1**t)
        rate = _decayed(rate, self.half_life, step)
        stepped, means, squares = {}, {}, {}
        for name, gradient in gradients.items():
            means[name] = _towards(gradient, moments[f"mean/{name}"], self.beta1)
            squares[name] = _towards(gradient * gradient, moments[f"square/{name}"], self.beta2)
            direction = means[name] / (ops.sqrt(squares[name]) + self.epsilon)
            stepped[name] = weights[name] - rate * direction
        return stepped, nest("mean", means) | nest("square", squares)


@dataclasses.dataclass(frozen=True)
class RMSProp:
    """As in TensorFlow 1, the mean square starts at one, and epsilon is under the root."""

    learning_rate: float
    decay: float
    momentum: float
    epsilon: float
    centered: bool
    half_life: int | None = None

    def init(self, weights: Arrays) -> Arrays:
        zeros = {name: np.zeros_like(weight) for name, weight in weights.items()}
        moments = nest("square", {name: np.ones_like(weight) for name, weight in weights.items()})
        moments |= nest("mean", zeros) if self.centered else {}
        return moments | (nest("velocity", zeros) if self.momentum else {})

    def apply(
        self, weights: Arrays, gradients: Arrays, moments: Arrays, step: Tensor
    ) -> tuple[Arrays, Arrays]:
        rate = _decayed(self.learning_rate, self.half_life, step)
        stepped, moments = {}, dict(moments)
        for name, gradient in gradients.items():
            square, mean, velocity = f"square/{name}", f"mean/{name}", f"velocity/{name}"
            moments[square] = _towards(gradient * gradient, moments[square], self.decay)
            spread = moments[square]
            if self.centered:
                moments[mean] = _towards(gradient, moments[mean], self.decay)
                spread = spread - moments[mean] * moments[mean]
            change = rate * gradient * ops.rsqrt(spread + self.epsilon)
            if self.momentum:
                change = moments[velocity] = self.momentum * moments[velocity] + change
            stepped[name] = weights[name] - change
        return stepped, moments


Optimizer: TypeAlias = Adam | RMSProp


def _towards(value: Tensor, average: Tensor, decay: float) -> Tensor:
    return average + (1 - decay) * (value - average)


def _decayed(rate: Tensor, half_life: int | None, step: Tensor) -> Tensor:
    return rate * 0.5 ** (ops.cast(step, "float32") / half_life) if half_life else rate
