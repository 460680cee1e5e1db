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
    """It sees only the newest frame of a stack. Its memory is the LSTM's output and cell state."""

    kind = "recurrent_q_network"

    lstm_size: int

    @property
    def memory_size(self) -> int:
        return 2 * self.lstm_size

    @property
    def input_shape(self) -> tuple[int, ...]:
        return dataclasses.replace(self.spec, stack=1).state_shape

    def weight_shapes(self) -> Shapes:
        size = self.lstm_size
        above: Shapes = {
            "lstm": (self.torso.count_features(self.input_shape), _GATES * size),
            "head": (size, self.num_actions),
        }
        return self._shapes(above) | {"lstm/feedback": (size, _GATES * size)}

    def init(self, rng: np.random.Generator) -> Arrays:
        weights = super().init(rng)
        for name in ("lstm/kernel", "lstm/feedback"):  # With a gain of one: no ReLU follows.
            weights[name][...] = layers.orthogonal(weights[name].shape, rng)
        return weights

    def step(self, weights: Arrays, observation: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Gives the Q-values [B, A] and the next memory.

        Args:
            weights: by name.
            observation: [B, *observation_shape].
            memory: [B, memory_size].
        """
        memory = self._lstm_cell(
            weights, self._gate_inputs(weights, observation, "float32"), memory
        )
        return self._q_values(weights, memory), memory

    def unroll(
        self,
        weights: Arrays,
        observations: Tensor,
        memory: Tensor,
        is_first: Tensor,
        precision: str,
    ) -> Tensor:
        """Runs B sequences of T steps, and gives their Q-values, [T * B, A].

        Args:
            weights: by name.
            observations: [T, B, *observation_shape].
            memory: [B, memory_size], before the first step.
            is_first: [T, B]. Where it is true, the memory is zeroed before the step.
            precision: of the torso.
        """
        flat = ops.reshape(observations, (-1, *self.observation_shape))
        gates = ops.reshape(self._gate_inputs(weights, flat, precision), (*is_first.shape, -1))

        def step(memory: Tensor, inputs: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
            step_gates, resets = inputs
            memory = self._lstm_cell(weights, step_gates, ops.where(resets[:, None], 0.0, memory))
            return memory, memory

        _, memories = ops.scan(step, memory, (gates, is_first))
        return self._q_values(weights, ops.reshape(memories, (-1, self.memory_size)))

    def _gate_inputs(self, weights: Arrays, observation: Tensor, precision: str) -> Tensor:
        """The observation's part of the gates. It needs no memory, so one pass serves all steps."""
        newest = observation if self.spec.stack == 1 else observation[..., -self.spec.channels :]
        inputs = ops.cast(ops.cast(newest, "float32") / self.pixel_scale, precision)
        return layers.dense(weights, "lstm", ops.cast(self.torso(weights, inputs), "float32"))

    def _lstm_cell(self, weights: Arrays, gates: Tensor, memory: Tensor) -> Tensor:
        output, cell = ops.split(memory, 2, axis=1)
        gates += ops.matmul(output, weights["lstm/feedback"])
        input_gate, forget_gate, candidate, output_gate = ops.split(gates, _GATES, axis=1)
        cell = ops.sigmoid(forget_gate) * cell + ops.sigmoid(input_gate) * ops.tanh(candidate)
        return ops.concatenate([ops.sigmoid(output_gate) * ops.tanh(cell), cell], axis=1)

    def _q_values(self, weights: Arrays, memory: Tensor) -> Tensor:
        return layers.dense(weights, "head", memory[:, : self.lstm_size])
