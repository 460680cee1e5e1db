"""Layers as pure functions, which compute in the type of their inputs; and initial weights."""

import math
from typing import Any, TypeAlias

import numpy as np

from batch_rl import backend
from batch_rl.backend import Tensor, ops
from batch_rl.learning.arrays import Arrays

Shapes: TypeAlias = dict[str, tuple[int, ...]]


def initial_weights(shapes: Shapes, initializer: str, rng: np.random.Generator) -> Arrays:
    """Zero biases and uniform kernels.

    Their spread is 'glorot', or else 'fan_in': TensorFlow's VarianceScaling(1 / sqrt(3), fan_in).
    """
    weights = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    for name, shape in shapes.items():
        if name.endswith("kernel"):
            fan_in, fan_out = math.prod(shape[:-1]), math.prod(shape[:-2]) * shape[-1]
            variances = {"glorot": 2 / (fan_in + fan_out), "fan_in": 1 / math.sqrt(3) / fan_in}
            limit = math.sqrt(3 * variances[initializer])
            weights[name][...] = rng.uniform(-limit, limit, shape)
    return weights


def dense(weights: Arrays, name: str, inputs: Tensor) -> Tensor:
    kernel, bias = _kernel_and_bias(weights, name, inputs.dtype)
    return backend.matmul(inputs, kernel) + bias


def conv(weights: Arrays, name: str, inputs: Tensor, stride: int) -> Tensor:
    kernel, bias = _kernel_and_bias(weights, name, inputs.dtype)
    # Unlike `+`, `add` lets TensorFlow fuse the two. That slows a dense layer, but not this.
    return ops.add(backend.conv(inputs, kernel, stride), bias)


def max_pool(inputs: Tensor) -> Tensor:
    return ops.max_pool(inputs, 3, strides=2, padding="same", data_format="channels_last")


def _kernel_and_bias(weights: Arrays, name: str, dtype: Any) -> tuple[Tensor, Tensor]:
    return ops.cast(weights[f"{name}/kernel"], dtype), ops.cast(weights[f"{name}/bias"], dtype)
