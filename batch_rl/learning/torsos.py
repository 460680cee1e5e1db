"""Torsos turn a scaled observation into features."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from batch_rl.backend import Tensor, ops
from batch_rl.learning import layers
from batch_rl.learning.arrays import Arrays

_KERNEL_SIZES = (8, 4, 3)
_STRIDES = (4, 2, 1)


@dataclasses.dataclass(frozen=True)
class ConvTorso:
    """The network of Mnih et al. 2015, with Dopamine's SAME padding."""

    filters: Sequence[int]
    num_features: int

    def init(self, observation_shape: Sequence[int], rng: np.random.Generator) -> Arrays:
        height, width, channels = observation_shape
        weights: Arrays = {}
        for i, (size, stride) in enumerate(zip(_KERNEL_SIZES, _STRIDES, strict=True)):
            shape = (size, size, channels, self.filters[i])
            weights |= layers.initial_weights(f"conv{i}", shape, rng)
            height, width = math.ceil(height / stride), math.ceil(width / stride)
            channels = self.filters[i]
        flat_size = height * width * channels
        return weights | layers.initial_weights("dense", (flat_size, self.num_features), rng)

    def __call__(self, weights: Arrays, inputs: Tensor) -> Tensor:
        """[B, height, width, stack] gives [B, num_features]."""
        for i, stride in enumerate(_STRIDES):
            inputs = ops.relu(layers.conv(weights, f"conv{i}", inputs, stride))
        flat = ops.reshape(inputs, (-1, math.prod(inputs.shape[1:])))
        return ops.relu(layers.dense(weights, "dense", flat))
