"""Layers as pure functions, which compute in the type of their inputs; and initial weights."""

import math
from typing import Any

import numpy as np

from batch_rl import backend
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
    kernel, bias = _kernel_and_bias(weights, name, inputs.dtype)
    return backend.matmul(inputs, kernel) + bias


def conv(weights: Arrays, name: str, inputs: Tensor, stride: int) -> Tensor:
    kernel, bias = _kernel_and_bias(weights, name, inputs.dtype)
    # Unlike `+`, `add` lets TensorFlow fuse the two. That slows a dense layer, but not this.
    return ops.add(backend.conv(inputs, kernel, stride), bias)


def _kernel_and_bias(weights: Arrays, name: str, dtype: Any) -> tuple[Tensor, Tensor]:
    return ops.cast(weights[f"{name}/kernel"], dtype), ops.cast(weights[f"{name}/bias"], dtype)
