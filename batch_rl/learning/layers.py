"""Layers as pure functions, which compute in the type of their inputs; and initial weights."""

import math
from typing import Any, TypeAlias

import numpy as np

from batch_rl import backend
from batch_rl.backend import Tensor, ops
from batch_rl.learning.arrays import Arrays

Shapes: TypeAlias = dict[str, tuple[int, ...]]
_NORM_EPSILON = 1e-5


def initial_weights(shapes: Shapes, initializer: str, rng: np.random.Generator) -> Arrays:
    """Zero biases, gains of one, and random kernels.

    Those are 'orthogonal' with a gain of sqrt 2, or uniform with a spread of 'glorot' or 'fan_in',
    which is TensorFlow's VarianceScaling(1 / sqrt(3), fan_in).
    """
    weights = {name: np.full(s, name.endswith("gain"), np.float32) for name, s in shapes.items()}
    for name, shape in shapes.items():
        if not name.endswith("kernel"):
            continue
        if initializer == "orthogonal":
            weights[name][...] = math.sqrt(2) * orthogonal(shape, rng)
        else:
            fan_in, fan_out = math.prod(shape[:-1]), math.prod(shape[:-2]) * shape[-1]
            variances = {"glorot": 2 / (fan_in + fan_out), "fan_in": 1 / math.sqrt(3) / fan_in}
            limit = math.sqrt(3 * variances[initializer])
            weights[name][...] = rng.uniform(-limit, limit, shape)
    return weights


def orthogonal(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """As a matrix of inputs by outputs, it has orthonormal columns, or rows if those are fewer."""
    inputs, outputs = math.prod(shape[:-1]), shape[-1]
    basis, triangle = np.linalg.qr(rng.normal(size=(max(inputs, outputs), min(inputs, outputs))))
    basis *= np.sign(np.diag(triangle))  # Else QR favours some.
    return (basis if inputs >= outputs else basis.T).reshape(shape)


def dense(weights: Arrays, name: str, inputs: Tensor) -> Tensor:
    kernel, bias = _kernel_and_bias(weights, name, inputs.dtype)
    return backend.matmul(inputs, kernel) + bias


def conv(weights: Arrays, name: str, inputs: Tensor, stride: int, padding: str = "same") -> Tensor:
    kernel, bias = _kernel_and_bias(weights, name, inputs.dtype)
    # Unlike `+`, `add` lets TensorFlow fuse the two. That slows a dense layer, but not this.
    return ops.add(backend.conv(inputs, kernel, stride, padding), bias)


def normalized_relu(weights: Arrays, name: str, inputs: Tensor) -> Tensor:
    """LayerNorm over all axes but the batch's, and then a ReLU."""
    gain, shift = weights[f"{name}/gain"], weights[f"{name}/shift"]
    flat = ops.cast(ops.reshape(inputs, (-1, math.prod(gain.shape))), "float32")
    centered = flat - ops.mean(flat, axis=1, keepdims=True)
    variance = ops.mean(centered * centered, axis=1, keepdims=True)
    normalized = ops.reshape(centered * ops.rsqrt(variance + _NORM_EPSILON), (-1, *gain.shape))
    return ops.cast(ops.relu(normalized * gain + shift), inputs.dtype)


def max_pool(inputs: Tensor) -> Tensor:
    return ops.max_pool(inputs, 3, strides=2, padding="same", data_format="channels_last")


def _kernel_and_bias(weights: Arrays, name: str, dtype: Any) -> tuple[Tensor, Tensor]:
    return ops.cast(weights[f"{name}/kernel"], dtype), ops.cast(weights[f"{name}/bias"], dtype)
