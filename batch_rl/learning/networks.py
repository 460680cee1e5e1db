"""A Q-network is a scaling of the pixels, a torso, and a linear layer that a head interprets."""

import dataclasses

import numpy as np

from batch_rl.backend import Tensor, ops
from batch_rl.learning import layers
from batch_rl.learning.arrays import Arrays, require_shape, select
from batch_rl.learning.context import Outputs
from batch_rl.learning.heads import Head
from batch_rl.learning.layers import Shapes
from batch_rl.learning.torsos import Torso

_SMALLEST_SQUARED_NORM = 1e-12  # Features may all be zero.


@dataclasses.dataclass(frozen=True)
class QNetwork:
    observation_shape: tuple[int, ...]  # height, width, stack
    num_actions: int
    pixel_scale: float
    torso: Torso
    head: Head
    initializer: str = "fan_in"  # See `layers.initial_weights`.
    normalize_features: bool = False
    num_towers: int = 1  # Whole networks side by side, among which the head's width is shared.

    def init(self, rng: np.random.Generator) -> Arrays:
        return layers.initial_weights(self.weight_shapes(), self.initializer, rng)

    def weight_shapes(self) -> Shapes:
        kernels = self.torso.kernel_shapes(self.observation_shape)
        outputs = self.num_actions * self.head.width // self.num_towers
        kernels["head"] = (self.torso.num_features, outputs)
        shapes: Shapes = {}
        for i in range(self.num_towers):
            for layer, shape in kernels.items():
                name = layer if self.num_towers == 1 else f"tower{i}/{layer}"
                shapes |= {f"{name}/kernel": shape, f"{name}/bias": shape[-1:]}
        return shapes

    def __call__(
        self, weights: Arrays, background: Tensor, observation: Tensor, precision: str = "float32"
    ) -> Outputs:
        """`observation` is uint8 [B, height, width, stack], and `background` one such stack.

        Only the torso computes in `precision`: bfloat16 would round away the gaps between actions.
        """
        inputs = (ops.cast(observation, "float32") - background) / self.pixel_scale
        inputs = ops.cast(inputs, precision)
        if self.num_towers == 1:
            distribution, features = self._tower(weights, inputs)
        else:
            own_weights = (select(f"tower{i}", weights) for i in range(self.num_towers))
            parts = zip(*(self._tower(own, inputs) for own in own_weights), strict=True)
            distribution, features = (ops.concatenate(part, axis=-1) for part in parts)
        outputs = Outputs(self.head.q_values(distribution), distribution, features)
        name = type(self.head).__name__
        require_shape(f"{name}.q_values", outputs.q_values, distribution.shape[:2])
        require_shape(f"{name}.best_action", self.head.best_action(outputs), distribution.shape[:1])
        return outputs

    def _tower(self, weights: Arrays, inputs: Tensor) -> tuple[Tensor, Tensor]:
        features = ops.cast(self.torso(weights, inputs), "float32")
        if self.normalize_features:
            squared_norm = ops.sum(features * features, axis=1, keepdims=True)
            features *= ops.rsqrt(ops.maximum(squared_norm, _SMALLEST_SQUARED_NORM))
        shape = (-1, self.num_actions, self.head.width // self.num_towers)
        return ops.reshape(layers.dense(weights, "head", features), shape), features
