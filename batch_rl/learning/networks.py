"""A Q-network is a scaling of the pixels, a torso, and a head."""

import dataclasses
from typing import ClassVar, cast

import numpy as np

from batch_rl import backend
from batch_rl.backend import Tensor, ops
from batch_rl.data.observations import ObservationSpec
from batch_rl.data.table_layout import TableLayout
from batch_rl.learning import layers
from batch_rl.learning.arrays import Arrays, nest, require_shape, select
from batch_rl.learning.context import FORBIDDEN, Outputs
from batch_rl.learning.heads import Head
from batch_rl.learning.layers import Shapes
from batch_rl.learning.scaling import Standardization
from batch_rl.learning.torsos import ConvolutionalTorso, Torso
from batch_rl.util.errors import BatchRLError

_MIN_SQUARED_NORM = 1e-12  # Features may all be zero.


@dataclasses.dataclass(frozen=True)
class QNetwork:
    kind: ClassVar[str] = "q_network"  # Its name in a checkpoint.

    spec: ObservationSpec
    num_actions: int
    pixel_scale: float
    torso: Torso
    head: Head
    initializer: str = "fan_in"  # See `layers.initial_weights`.
    normalize_features: bool = False
    num_towers: int = 1  # Whole networks side by side, among which the head's width is shared.
    table: TableLayout | None = None  # If it was trained on one.
    standardization: Standardization | None = None  # Of vectors.
    reward_unit: float = 1.0  # Its outputs count returns in this. A policy gives the real ones.

    @property
    def memory_size(self) -> int:
        return 0

    @property
    def predicts_returns(self) -> bool:
        return self.head.predicts_returns

    @property
    def observation_shape(self) -> tuple[int, ...]:
        return self.spec.state_shape

    @property
    def background_shape(self) -> tuple[int, ...]:
        return self.observation_shape

    def __post_init__(self) -> None:
        self.weight_shapes()  # Refuses a torso that does not fit, before anything is compiled.

    def init(self, rng: np.random.Generator) -> Arrays:
        weights = layers.initial_weights(self.weight_shapes(), self.initializer, rng)
        for i in range(self.num_towers):
            own = self.torso.initial_weights(self.input_shape, rng)
            weights |= nest(f"tower{i}", own) if self.num_towers > 1 else own
        return weights

    def weight_shapes(self) -> Shapes:
        num_features = self.torso.count_features(self.input_shape)
        if self._skips_dense_layer:
            num_features = self.torso.kernel_shapes(self.input_shape)["dense"][0]
        above = self.head.kernel_shapes(num_features, self.num_actions)
        if self.num_towers > 1:
            above = {"head": (num_features, self.num_actions * self.head.width // self.num_towers)}
        tower = self._shapes(above)
        if self.num_towers == 1:
            return tower
        return {f"tower{i}/{name}": s for i in range(self.num_towers) for name, s in tower.items()}

    @property
    def head_weight_names(self) -> list[str]:
        of_torso = self._shapes({})
        names = self.weight_shapes()
        return [
            n for n in names if (n.partition("/")[2] if self.num_towers > 1 else n) not in of_torso
        ]

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one state, as the torso gets it."""
        return self.observation_shape

    @property
    def _skips_dense_layer(self) -> bool:
        return self.head.replaces_dense_layer and isinstance(self.torso, ConvolutionalTorso)

    def _shapes(self, kernels_above: Shapes) -> Shapes:
        """The shapes of the torso's weights, and of the layers above it."""
        kernels = self.torso.kernel_shapes(self.input_shape)
        if self._skips_dense_layer:
            del kernels["dense"]
        for name in kernels.keys() & kernels_above.keys():
            raise BatchRLError(f"The torso and the head both have a layer named {name!r}.")
        shapes: Shapes = self.torso.other_shapes(self.input_shape)
        for layer, shape in (kernels | kernels_above).items():
            shapes |= {f"{layer}/kernel": shape, f"{layer}/bias": shape[-1:]}
        for layer, shape in self.torso.norm_shapes(self.input_shape).items():
            shapes |= {f"{layer}/gain": shape, f"{layer}/shift": shape}
        return shapes

    @property
    def noise_size(self) -> int:
        return self.num_towers * self.torso.noise_size(self.input_shape)

    def __call__(
        self,
        weights: Arrays,
        background: Tensor,
        observation: Tensor,
        precision: str = "float32",
        noise: Tensor | None = None,
    ) -> Outputs:
        """Runs the network on B states.

        Args:
            weights: by name, as in `weight_shapes`.
            background: [*observation_shape] or a scalar, subtracted before the scaling.
            observation: [B, *observation_shape].
            precision: of the torso only. In the head, bfloat16 would round away the gaps between
                actions.
            noise: [noise_size], uniform on (0, 1]. Only with it do layers such as dropout act.
        """
        inputs = backend.scale(observation, background, self.pixel_scale)
        if self.standardization:
            inputs = self.standardization(inputs)
        inputs = ops.cast(inputs, precision)
        noises = [None] * self.num_towers
        if noise is not None and self.noise_size:
            noises = ops.split(noise, self.num_towers)
        if self.num_towers == 1:
            distribution, features = self._tower(weights, inputs, noises[0])
        else:
            towers = [
                self._tower(select(f"tower{i}", weights), inputs, own)
                for i, own in enumerate(noises)
            ]
            distribution = ops.concatenate([outputs for outputs, _ in towers], axis=-1)
            features = ops.concatenate([features for _, features in towers], axis=-1)
        outputs = Outputs(self.head.q_values(distribution), distribution, features)
        name = type(self.head).__name__
        require_shape(f"{name}.q_values", outputs.q_values, distribution.shape[:2])
        if self.table and self.table.allowed_column:
            # So every maximum over actions leaves these out: in acting, the target and the penalty.
            is_allowed = observation[:, -self.num_actions :] > 0
            outputs = outputs._replace(q_values=ops.where(is_allowed, outputs.q_values, FORBIDDEN))
        require_shape(f"{name}.best_action", self.head.best_action(outputs), distribution.shape[:1])
        return outputs

    def on_transitions(
        self,
        weights: Arrays,
        background: Tensor,
        observation: Tensor,
        action: Tensor,
        precision: str = "float32",
        noise: Tensor | None = None,
    ) -> Outputs:
        """The forward pass in training. With several games, `action` [B] gives each row's game."""
        return self(weights, background, observation, precision, noise)

    def background_of(self, background: Tensor, action: Tensor) -> Tensor:
        """What is subtracted from the states of the transitions with those actions."""
        return background

    def _tower(
        self, weights: Arrays, inputs: Tensor, noise: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        if self._skips_dense_layer:
            features = cast(ConvolutionalTorso, self.torso).convolve(weights, inputs)
        elif noise is not None:
            features = self.torso.in_training(weights, inputs, noise)
        else:
            features = self.torso(weights, inputs)
            wanted = inputs.shape[0], self.torso.count_features(self.input_shape)
            require_shape(f"The output of {type(self.torso).__name__}", features, wanted)
        features = ops.cast(features, "float32")
        if self.normalize_features:
            squared_norm = ops.sum(features * features, axis=1, keepdims=True)
            features *= ops.rsqrt(ops.maximum(squared_norm, _MIN_SQUARED_NORM))
        shape = (-1, self.num_actions, self.head.width // self.num_towers)
        return ops.reshape(self.head.apply_layers(weights, features), shape), features
