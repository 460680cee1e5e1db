"""Optimizers as pure functions. Adam and RMSProp have TensorFlow 1's formulas and defaults."""

import dataclasses
import math
from typing import Annotated, TypeAlias

import numpy as np

from batch_rl.backend import Tensor, ops
from batch_rl.learning.arrays import Arrays, nest
from batch_rl.util import kinds
from batch_rl.util.settings import Settings

_HalfLife: TypeAlias = Annotated[int | None, kinds.optional(kinds.POSITIVE_COUNT)]


@dataclasses.dataclass(kw_only=True, unsafe_hash=True)
class AdamOptimizer(Settings):
    """Adam with epsilon added before the bias correction, as in `tf.train.AdamOptimizer`.

    PyTorch and optax add it after. At Atari's large epsilon, that is another optimizer.
    """

    learning_rate: Annotated[float, kinds.POSITIVE] = 0.001
    """The step size."""
    beta1: Annotated[float, kinds.DECAY] = 0.9
    """The decay of the gradient's mean."""
    beta2: Annotated[float, kinds.DECAY] = 0.999
    """The decay of its mean square."""
    epsilon: Annotated[float, kinds.POSITIVE] = 1e-8
    """Added before the bias correction."""
    half_life: _HalfLife = None
    """The updates in which the step size halves. None keeps it constant, as the paper does."""

    def init(self, weights: Arrays) -> Arrays:
        return _zero_moments(weights)

    def apply(
        self,
        weights: Arrays,
        gradients: Arrays,
        moments: Arrays,
        step: Tensor,
        factor: Tensor = 1.0,
    ) -> tuple[Arrays, Arrays]:
        """Gives the new weights and moments.

        Args:
            weights: by name.
            gradients: of the weights to change, by the same names.
            moments: from `init`, or from the last call.
            step: a scalar, which counts updates from one.
            factor: a scalar that multiplies the step size.
        """
        t = ops.cast(step, "float32")
        rate = self.learning_rate * factor * ops.sqrt(1 - self.beta2**t) / (1 - self.beta1**t)
        rate = _decayed(rate, self.half_life, step)
        updated, means, squares = {}, {}, {}
        for name, gradient in gradients.items():
            means[name] = _moving_average(gradient, moments[f"mean/{name}"], self.beta1)
            squares[name] = _moving_average(
                gradient * gradient, moments[f"square/{name}"], self.beta2
            )
            direction = means[name] / (ops.sqrt(squares[name]) + self.epsilon)
            updated[name] = weights[name] - rate * direction
        return updated, nest("mean", means) | nest("square", squares)


@dataclasses.dataclass(kw_only=True, unsafe_hash=True)
class RMSPropOptimizer(Settings):
    """TensorFlow 1's RMSProp: the mean square starts at one, and epsilon is under the root."""

    learning_rate: Annotated[float, kinds.POSITIVE] = 0.001
    """The step size."""
    decay: Annotated[float, kinds.DECAY] = 0.9
    """The decay of the gradient's mean square."""
    momentum: Annotated[float, kinds.DECAY] = 0.0
    """The decay of the sum of earlier steps."""
    epsilon: Annotated[float, kinds.POSITIVE] = 1e-10
    """Added under the root."""
    centered: Annotated[bool, kinds.BOOLEAN] = False
    """Divide by the gradient's standard deviation, not its root mean square."""
    half_life: _HalfLife = None
    """The updates in which the step size halves. None keeps it constant."""

    def init(self, weights: Arrays) -> Arrays:
        zeros = {name: np.zeros_like(weight) for name, weight in weights.items()}
        moments = nest("square", {name: np.ones_like(weight) for name, weight in weights.items()})
        if self.centered:
            moments |= nest("mean", zeros)
        if self.momentum:
            moments |= nest("velocity", zeros)
        return moments

    def apply(
        self, weights: Arrays, gradients: Arrays, moments: Arrays, step: Tensor
    ) -> tuple[Arrays, Arrays]:
        rate = _decayed(self.learning_rate, self.half_life, step)
        updated, moments = {}, dict(moments)
        for name, gradient in gradients.items():
            square, mean, velocity = f"square/{name}", f"mean/{name}", f"velocity/{name}"
            moments[square] = _moving_average(gradient * gradient, moments[square], self.decay)
            variance = moments[square]
            if self.centered:
                moments[mean] = _moving_average(gradient, moments[mean], self.decay)
                variance = variance - moments[mean] * moments[mean]
            change = rate * gradient * ops.rsqrt(variance + self.epsilon)
            if self.momentum:
                change = self.momentum * moments[velocity] + change
                moments[velocity] = change
            updated[name] = weights[name] - change
        return updated, moments


Optimizer: TypeAlias = AdamOptimizer | RMSPropOptimizer


def adam(rate: float, epsilon: float = 1e-8, half_life: int | None = None) -> AdamOptimizer:
    """Adam for the code's own use. Every field is given, so that no gin binding reaches it."""
    return AdamOptimizer(
        learning_rate=rate, beta1=0.9, beta2=0.999, epsilon=epsilon, half_life=half_life
    )


@dataclasses.dataclass(frozen=True)
class RAdam:
    """Rectified Adam (Liu et al. 2020), as in PyTorch. Its caller gives each step's rate."""

    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    def init(self, weights: Arrays) -> Arrays:
        return _zero_moments(weights)

    def apply(
        self, weights: Arrays, gradients: Arrays, moments: Arrays, step: Tensor, rate: Tensor
    ) -> tuple[Arrays, Arrays]:
        t = ops.cast(step, "float32")
        # In float32, 1 - beta2**t would leave `rho` no correct digit at first.
        correction = -ops.expm1(t * math.log(self.beta2))
        # rho is the number of samples that the mean square stands for.
        rho_max = 2 / (1 - self.beta2) - 1
        rho = rho_max - 2 * t * (1 - correction) / correction
        numerator = ops.relu((rho - 4) * (rho - 2)) * rho_max
        rectifier = ops.sqrt(numerator / ((rho_max - 4) * (rho_max - 2) * rho))
        rate = rate / (1 - self.beta1**t)
        updated, means, squares = {}, {}, {}
        for name, gradient in gradients.items():
            means[name] = _moving_average(gradient, moments[f"mean/{name}"], self.beta1)
            squares[name] = _moving_average(
                gradient * gradient, moments[f"square/{name}"], self.beta2
            )
            adaptive = rectifier * ops.sqrt(correction) / (ops.sqrt(squares[name]) + self.epsilon)
            updated[name] = weights[name] - rate * means[name] * ops.where(rho > 5, adaptive, 1.0)
        return updated, nest("mean", means) | nest("square", squares)


def joint_norm(gradients: Arrays) -> Tensor:
    """The L2 norm of all of them, as one vector. A fixed order rounds alike after resuming."""
    squares = [ops.sum(ops.square(gradients[name])) for name in sorted(gradients)]
    return ops.sqrt(ops.sum(ops.stack(squares)))


def clip_by_norm(gradients: Arrays, max_norm: float) -> Arrays:
    """Scales all gradients alike, so that their joint L2 norm is at most `max_norm`."""
    scale = max_norm / ops.maximum(joint_norm(gradients), max_norm)
    return {name: scale * gradient for name, gradient in gradients.items()}


def _zero_moments(weights: Arrays) -> Arrays:
    zeros = {name: np.zeros_like(weight) for name, weight in weights.items()}
    return nest("mean", zeros) | nest("square", zeros)


def _moving_average(value: Tensor, average: Tensor, decay: float) -> Tensor:
    return average + (1 - decay) * (value - average)


def _decayed(rate: Tensor, half_life: int | None, step: Tensor) -> Tensor:
    return rate * 0.5 ** (ops.cast(step, "float32") / half_life) if half_life else rate
