"""An actor for continuous actions, and its critics.

Here actions lie in [-1, 1]. B is the batch, N the actions for each state, and D an action's size.
"""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from batch_rl.backend import Tensor, ops
from batch_rl.data.observations import ObservationSpec
from batch_rl.data.table_layout import TableLayout
from batch_rl.learning import layers
from batch_rl.learning.arrays import Arrays
from batch_rl.learning.layers import Shapes
from batch_rl.learning.scaling import Standardization

_LOG_STD_RANGE = (-5.0, 2.0)
_MAX_ABS_ACTION = 1 - 1e-6  # At 1, atanh is infinite.
_BELOW_ONE = 1 - 2.0**-23  # At 1, which the noise can be, erfinv is infinite.
_LAST_LAYERS_SHRINK = 0.03  # So that the first values and means are near zero, as in rlkit.


def standard_normal(noise: Tensor) -> Tensor:
    """Turns noise that is uniform on (0, 1], of any shape, into normal noise."""
    return math.sqrt(2) * ops.erfinv(ops.minimum(2 * noise - 1, _BELOW_ONE))


class Gaussian(NamedTuple):
    """A policy at B states. Its fields are [B, 1, D], to broadcast with actions [B, N, D]."""

    mean: Tensor
    log_std: Tensor

    def log_density(self, actions: Tensor) -> Tensor:
        """Actions [B, N, D] give their log densities [B, N]."""
        normal = (actions - self.mean) * ops.exp(-self.log_std)
        return ops.sum(_log_gaussian(normal, self.log_std), axis=-1)


class TanhGaussian(NamedTuple):
    """A Gaussian whose samples are squashed by tanh. Its fields are as `Gaussian`'s."""

    mean: Tensor
    log_std: Tensor

    def sample(self, normal: Tensor) -> tuple[Tensor, Tensor]:
        """Standard normal noise [B, N, D] gives actions, and their log densities [B, N]."""
        unsquashed = self.mean + ops.exp(self.log_std) * normal
        return ops.tanh(unsquashed), self._log_density(unsquashed, normal)

    def log_density(self, actions: Tensor) -> Tensor:
        """Actions [B, N, D] give their log densities [B, N]."""
        unsquashed = ops.arctanh(ops.clip(actions, -_MAX_ABS_ACTION, _MAX_ABS_ACTION))
        return self._log_density(unsquashed, (unsquashed - self.mean) * ops.exp(-self.log_std))

    def _log_density(self, unsquashed: Tensor, normal: Tensor) -> Tensor:
        # log(1 - tanh(x)^2), in a form that stays finite where tanh rounds to 1.
        log_slope = 2 * (math.log(2) - unsquashed - ops.softplus(-2 * unsquashed))
        return ops.sum(_log_gaussian(normal, self.log_std) - log_slope, axis=-1)


def _log_gaussian(normal: Tensor, log_std: Tensor) -> Tensor:
    return -0.5 * normal * normal - log_std - 0.5 * math.log(2 * math.pi)


@dataclasses.dataclass(frozen=True)
class ActorCritic:
    observation_size: int
    action_low: tuple[float, ...]  # What -1 and 1 stand for in the environment.
    action_high: tuple[float, ...]
    hidden_sizes: tuple[int, ...]
    num_critics: int
    table: TableLayout | None = None  # If it was trained on one.
    standardization: Standardization | None = None
    # A 'gaussian' has tanh on its mean, and one deviation for all states.
    actor_kind: Literal["tanh_gaussian", "gaussian", "deterministic"] = "tanh_gaussian"
    has_value: bool = False  # A network for V(s).
    reward_unit: float = 1.0  # What a critic's output of 1 stands for.

    memory_size = 0
    kind = "actor_critic"  # Its name in a checkpoint.

    @property
    def spec(self) -> ObservationSpec:
        return ObservationSpec((self.observation_size,), "float32", stack=1)

    @property
    def observation_shape(self) -> tuple[int, ...]:
        return self.spec.state_shape

    @property
    def action_size(self) -> int:
        return len(self.action_low)

    @property
    def predicts_returns(self) -> bool:
        return self.num_critics > 0

    @property
    def action_center_and_reach(self) -> tuple[np.ndarray, np.ndarray]:
        """An action a in [-1, 1] is center + reach * a in the environment."""
        low, high = np.array([self.action_low, self.action_high], np.float32)
        return (high + low) / 2, (high - low) / 2

    def weight_shapes(self) -> Shapes:
        inputs, actions = self.observation_size, self.action_size
        outputs = 2 * actions if self.actor_kind == "tanh_gaussian" else actions
        sizes = {"actor": (inputs, *self.hidden_sizes, outputs)}
        for i in range(self.num_critics):
            sizes[f"critic{i}"] = (inputs + actions, *self.hidden_sizes, 1)
        if self.has_value:
            sizes["value"] = (inputs, *self.hidden_sizes, 1)
        shapes: Shapes = {"actor/log_std": (actions,)} if self.actor_kind == "gaussian" else {}
        for name, widths in sizes.items():
            for i, shape in enumerate(itertools.pairwise(widths)):
                shapes |= {f"{name}/dense{i}/kernel": shape, f"{name}/dense{i}/bias": shape[1:]}
        return shapes

    def init(self, rng: np.random.Generator) -> Arrays:
        weights = layers.initial_weights(self.weight_shapes(), "fan_in", rng)
        for name in weights:
            if name.endswith(f"dense{len(self.hidden_sizes)}/kernel"):
                weights[name] *= _LAST_LAYERS_SHRINK
        return weights

    def action(self, weights: Arrays, observation: Tensor) -> Tensor:
        """Observations [B, size] give the actions that an evaluation takes, [B, D]."""
        outputs = self._mlp(weights, "actor", self._scaled(observation), "float32")
        return ops.tanh(outputs[:, : self.action_size])

    def actor(self, weights: Arrays, observation: Tensor, masks: Sequence[Tensor] = ()) -> Any:
        """Observations [B, size] give the `Gaussian` or `TanhGaussian` at each.

        `masks` multiply the hidden layers, for dropout.
        """
        outputs = self._mlp(weights, "actor", self._scaled(observation), "float32", masks)
        if self.actor_kind == "gaussian":
            log_std = ops.clip(weights["actor/log_std"], *_LOG_STD_RANGE)
            return Gaussian(ops.tanh(outputs[:, None, :]), log_std[None, None, :])
        mean, log_std = ops.split(outputs[:, None, :], 2, axis=2)
        return TanhGaussian(mean, ops.clip(log_std, *_LOG_STD_RANGE))

    def value(self, weights: Arrays, observation: Tensor, precision: str = "float32") -> Tensor:
        """Observations [B, size] give V, [B]."""
        return self._mlp(weights, "value", self._scaled(observation), precision)[:, 0]

    def critics(
        self,
        weights: Arrays,
        observation: Tensor,
        actions: Tensor,
        precision: str = "float32",
        num_critics: int | None = None,
    ) -> Tensor:
        """Gives each critic's values, [critics, B, N].

        Args:
            weights: the online or the target critics'.
            observation: [B, size].
            actions: [B, N, D].
            precision: of the hidden layers.
            num_critics: to run only the first few.
        """
        count, observation = actions.shape[1], self._scaled(observation)
        pairs = ops.concatenate([ops.tile(observation[:, None, :], (1, count, 1)), actions], axis=2)
        pairs = ops.reshape(pairs, (-1, self.observation_size + self.action_size))
        names = (f"critic{i}" for i in range(num_critics or self.num_critics))
        values = (self._mlp(weights, name, pairs, precision) for name in names)
        return ops.stack([ops.reshape(value, (-1, count)) for value in values])

    def _scaled(self, observation: Tensor) -> Tensor:
        return self.standardization(observation) if self.standardization else observation

    def _mlp(
        self,
        weights: Arrays,
        name: str,
        inputs: Tensor,
        precision: str,
        masks: Sequence[Tensor] = (),
    ) -> Tensor:
        """Runs one of the networks. Only the hidden layers compute in `precision`."""
        hidden, depth = ops.cast(inputs, precision), len(self.hidden_sizes)
        for i in range(depth):
            hidden = ops.relu(layers.dense(weights, f"{name}/dense{i}", hidden))
            hidden = hidden * masks[i] if masks else hidden
        return layers.dense(weights, f"{name}/dense{depth}", ops.cast(hidden, "float32"))
