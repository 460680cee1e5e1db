"""Torsos turn a scaled observation, [B, height, width, stack], into features, [B, num_features]."""

import dataclasses
import math
from typing import TypeAlias

from batch_rl.backend import Tensor, ops
from batch_rl.learning import layers
from batch_rl.learning.arrays import Arrays
from batch_rl.learning.layers import Shapes

_KERNEL_SIZES = (8, 4, 3)
_STRIDES = (4, 2, 1)


@dataclasses.dataclass(frozen=True)
class ConvTorso:
    """The network of Mnih et al. 2015, with Dopamine's SAME padding."""

    filters: tuple[int, ...]
    num_features: int

    def kernel_shapes(self, observation_shape: tuple[int, ...]) -> Shapes:
        height, width, channels = observation_shape
        shapes: Shapes = {}
        for i, (size, stride) in enumerate(zip(_KERNEL_SIZES, _STRIDES, strict=True)):
            shapes[f"conv{i}"] = (size, size, channels, self.filters[i])
            height, width = math.ceil(height / stride), math.ceil(width / stride)
            channels = self.filters[i]
        return shapes | {"dense": (height * width * channels, self.num_features)}

    def __call__(self, weights: Arrays, inputs: Tensor) -> Tensor:
        for i, stride in enumerate(_STRIDES):
            inputs = ops.relu(layers.conv(weights, f"conv{i}", inputs, stride))
        return _features(weights, inputs)


@dataclasses.dataclass(frozen=True)
class ImpalaTorso:
    """The ResNet of Espeholt et al. 2018. Each stack halves the image, and adds residual blocks."""

    filters: tuple[int, ...]
    num_blocks: int
    num_features: int

    def kernel_shapes(self, observation_shape: tuple[int, ...]) -> Shapes:
        height, width, channels = observation_shape
        shapes: Shapes = {}
        for i, filters in enumerate(self.filters):
            shapes[f"stack{i}/conv"] = (3, 3, channels, filters)
            for j in range(self.num_blocks):
                shapes |= {f"stack{i}/block{j}/conv{k}": (3, 3, filters, filters) for k in (0, 1)}
            height, width, channels = math.ceil(height / 2), math.ceil(width / 2), filters
        return shapes | {"dense": (height * width * channels, self.num_features)}

    def __call__(self, weights: Arrays, inputs: Tensor) -> Tensor:
        for i in range(len(self.filters)):
            inputs = layers.max_pool(layers.conv(weights, f"stack{i}/conv", inputs, 1))
            for j in range(self.num_blocks):
                hidden = layers.conv(weights, f"stack{i}/block{j}/conv0", ops.relu(inputs), 1)
                inputs += layers.conv(weights, f"stack{i}/block{j}/conv1", ops.relu(hidden), 1)
        return _features(weights, ops.relu(inputs))


Torso: TypeAlias = ConvTorso | ImpalaTorso


def _features(weights: Arrays, images: Tensor) -> Tensor:
    flat = ops.reshape(images, (-1, math.prod(images.shape[1:])))
    return ops.relu(layers.dense(weights, "dense", flat))
