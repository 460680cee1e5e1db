"""Optimizers as pure functions, with TensorFlow 1's formulas."""

import dataclasses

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
        if self.half_life:
            rate *= 0.5 ** (t / self.half_life)
        stepped, means, squares = {}, {}, {}
        for name, gradient in gradients.items():
            mean, square = moments[f"mean/{name}"], moments[f"square/{name}"]
            means[name] = mean + (1 - self.beta1) * (gradient - mean)
            squares[name] = square + (1 - self.beta2) * (gradient * gradient - square)
            direction = means[name] / (ops.sqrt(squares[name]) + self.epsilon)
            stepped[name] = weights[name] - rate * direction
        return stepped, nest("mean", means) | nest("square", squares)
