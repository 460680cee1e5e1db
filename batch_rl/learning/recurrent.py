"""A Q-network with an LSTM between its torso and its head. T counts steps."""

import dataclasses

import numpy as np

from batch_rl.backend import Tensor, ops
from batch_rl.learning import layers
from batch_rl.learning.arrays import Arrays
from batch_rl.learning.layers import Shapes
from batch_rl.learning.networks import QNetwork

_GATES = 4


@dataclasses.dataclass(frozen=True, kw_only=True)
class RecurrentQNetwork(QNetwork):
    """It looks only at a stack's newest frame. Its memory is the LSTM's output and cell."""

    lstm_size: int

    @property
    def memory_size(self) -> int:
        return 2 * self.lstm_size

    def weight_shapes(self) -> Shapes:
        size, shape = self.lstm_size, self.observation_shape
        above = {"lstm": (self.torso.num_features, _GATES * size), "head": (size, self.num_actions)}
        shapes = self._shapes((*shape[:-1], 1) if shape[1:] else shape, dict(above))
        return shapes | {"lstm/feedback": (size, _GATES * size)}

    def init(self, rng: np.random.Generator) -> Arrays:
        weights = super().init(rng)
        for name in ("lstm/kernel", "lstm/feedback"):  # With a gain of one: no ReLU follows.
            weights[name][...] = layers.orthogonal(weights[name].shape, rng)
        return weights

    def step(self, weights: Arrays, observation: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Gives the Q-values [B, A] and the next memory [B, memory_size]."""
        memory = self._remember(weights, self._gates(weights, observation, "float32"), memory)
        return self._q_values(weights, memory), memory

    def unroll(
        self,
        weights: Arrays,
        observations: Tensor,
        memory: Tensor,
        is_first: Tensor,
        precision: str,
    ) -> Tensor:
        """[T, B, ...] gives Q-values [T * B, A]. Where `is_first`, the memory is zeroed first."""
        flat = ops.reshape(observations, (-1, *self.observation_shape))
        gates = ops.reshape(self._gates(weights, flat, precision), (*is_first.shape, -1))

        def step(memory: Tensor, now: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
            memory = self._remember(weights, now[0], ops.where(now[1][:, None], 0.0, memory))
            return memory, memory

        _, memories = ops.scan(step, memory, (gates, is_first))
        return self._q_values(weights, ops.reshape(memories, (-1, self.memory_size)))

    def _gates(self, weights: Arrays, observation: Tensor, precision: str) -> Tensor:
        """The part of them that needs no memory, and so can be computed for all steps at once."""
        newest = observation[..., -1:] if self.observation_shape[1:] else observation
        inputs = ops.cast(ops.cast(newest, "float32") / self.pixel_scale, precision)
        return layers.dense(weights, "lstm", ops.cast(self.torso(weights, inputs), "float32"))

    def _remember(self, weights: Arrays, gates: Tensor, memory: Tensor) -> Tensor:
        output, cell = ops.split(memory, 2, axis=1)
        gates += ops.matmul(output, weights["lstm/feedback"])
        admit, keep, candidate, show = ops.split(gates, _GATES, axis=1)
        cell = ops.sigmoid(keep) * cell + ops.sigmoid(admit) * ops.tanh(candidate)
        return ops.concatenate([ops.sigmoid(show) * ops.tanh(cell), cell], axis=1)

    def _q_values(self, weights: Arrays, memory: Tensor) -> Tensor:
        return layers.dense(weights, "head", memory[:, : self.lstm_size])
