"""Layers as pure functions, and their initial weights."""

import math

import numpy as np

from batch_rl.backend import Tensor, ops
from batch_rl.learning.arrays import Arrays


def initial_weights(name: str, shape: tuple[int, ...], rng: np.random.Generator) -> Arrays:
    """A zero bias, and a kernel as TensorFlow's VarianceScaling(1/sqrt(3), fan_in, uniform)."""
    variance = 1 / math.sqrt(3) / math.prod(shape[:-1])
    limit = math.sqrt(3 * variance)
    return {
        f"{name}/kernel": rng.uniform(-limit, limit, shape).astype(np.float32),
        f"{name}/bias": np.zeros(shape[-1], np.float32),
    }


def dense(weights: Arrays, name: str, inputs: Tensor) -> Tensor:
    return ops.matmul(inputs, weights[f"{name}/kernel"]) + weights[f"{name}/bias"]


def conv(weights: Arrays, name: str, inputs: Tensor, stride: int) -> Tensor:
    kernel = weights[f"{name}/kernel"]
    outputs = ops.conv(inputs, kernel, stride, padding="same", data_format="channels_last")
    return outputs + weights[f"{name}/bias"]
