"""A Q-network is a scaling of the pixels, a torso and a head."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from batch_rl.backend import Tensor, ops
from batch_rl.learning.arrays import Arrays
from batch_rl.learning.heads import Outputs, QuantileHead
from batch_rl.learning.torsos import ConvTorso

# The keys are stored in checkpoints.
_PARTS: dict[str, type] = {"conv": ConvTorso, "quantile": QuantileHead}
_KINDS = {part: kind for kind, part in _PARTS.items()}


@dataclasses.dataclass(frozen=True)
class QNetwork:
    observation_shape: Sequence[int]  # height, width, stack
    pixel_scale: float
    torso: ConvTorso
    head: QuantileHead

    def init(self, rng: np.random.Generator) -> Arrays:
        torso_weights = self.torso.init(self.observation_shape, rng)
        return torso_weights | self.head.init(self.torso.num_features, rng)

    def __call__(
        self, weights: Arrays, background: Tensor, observation: Tensor, precision: str = "float32"
    ) -> Outputs:
        """`observation` is uint8 [B, height, width, stack], and `background` one such stack.

        Only the torso computes in `precision`: bfloat16 would round away the gaps between actions.
        """
        inputs = (ops.cast(observation, "float32") - background) / self.pixel_scale
        features = self.torso(weights, ops.cast(inputs, precision))
        return self.head(weights, ops.cast(features, "float32"))

    def describe(self) -> dict[str, Any]:
        """Plain data from which `from_description` rebuilds the network."""
        description = dataclasses.asdict(self)
        description["torso"]["kind"] = _KINDS[type(self.torso)]
        description["head"]["kind"] = _KINDS[type(self.head)]
        return description

    @classmethod
    def from_description(cls, description: dict[str, Any]) -> Self:
        def part(kind: str, **fields: Any) -> Any:
            return _PARTS[kind](**fields)

        parts = {name: part(**description[name]) for name in ("torso", "head")}
        return cls(**(description | parts))
