"""Gradient steps of Q-learning with penalties."""

import dataclasses

import numpy as np

from batch_rl import _seeding, backend
from batch_rl.backend import Tensor, ops
from batch_rl.data.batch import Batch
from batch_rl.learning import losses
from batch_rl.learning.arrays import Arrays, nest, row, select
from batch_rl.learning.heads import Outputs
from batch_rl.learning.networks import QNetwork
from batch_rl.learning.optimizers import Adam
from batch_rl.learning.penalties import Penalty


@dataclasses.dataclass(frozen=True)
class QLearner:
    """Holds no state: `init` makes it, `update` maps it to the next, and it is the checkpoint."""

    network: QNetwork
    penalties: tuple[Penalty, ...]
    optimizer: Adam
    update_period: int  # Agent steps that one update stands for.
    target_update_period: int  # Agent steps between copies to the target network.
    # A frame to subtract from every frame. Updates read it from the state.
    background: np.ndarray | None = dataclasses.field(default=None, compare=False)
    precision: str = "float32"  # Of the torso's arithmetic.

    @property
    def metric_names(self) -> list[str]:
        return ["td_loss", *(penalty.name for penalty in self.penalties), "dataset_q"]

    def init(self, seed: int) -> Arrays:
        weights = self.network.init(_seeding.generator(seed, _seeding.Purpose.WEIGHTS))
        background = np.zeros(self.network.observation_shape, np.float32)
        if self.background is not None:
            background += self.background[..., None]
        return {
            **nest("online", weights),
            **nest("target", weights),
            **nest("optimizer", self.optimizer.init(weights)),
            "background": background,
            "step": np.zeros((), np.int32),
        }

    def loss(
        self, online: Arrays, state: Arrays, batch: Batch, next_target: Outputs
    ) -> tuple[Tensor, Arrays]:
        """The objective as a function of the online weights, and its parts by name."""
        outputs = self.network(online, state["background"], batch.observation, self.precision)

        total = self.network.head.td_loss(batch, outputs, next_target)
        metrics = {"td_loss": total}
        for penalty in self.penalties:
            metrics[penalty.name] = penalty.loss(batch, outputs)
            total = total + penalty.weight * metrics[penalty.name]

        metrics["dataset_q"] = ops.mean(losses.at_action(outputs.q_values, batch.action))
        return total, metrics

    def longest_block(self, step: int) -> int:
        """The updates from `step` to the next copy of the target network."""
        agent_steps_left = self.target_update_period - (
            step * self.update_period % self.target_update_period
        )
        return -(-agent_steps_left // self.update_period)

    def update(self, state: Arrays, block: Batch) -> tuple[Arrays, Tensor]:
        """Takes a step on each batch of a block [n, B, ...], where n is at most `longest_block`.

        Gives the next state, and the sums of `metric_names`, each taken before its step.
        """
        next_targets = self._target_outputs(state, block.next_observation)

        def step(i: Tensor, carried: tuple[Arrays, Tensor]) -> tuple[Arrays, Tensor]:
            state, metrics = self._descend(carried[0], row(block, i), row(next_targets, i))
            return state, carried[1] + ops.stack([metrics[name] for name in self.metric_names])

        zeros = ops.zeros((len(self.metric_names),), "float32")
        state, sums = ops.fori_loop(0, block.action.shape[0], step, (state, zeros))
        return self._copy_target_if_due(state), sums

    def _target_outputs(self, state: Arrays, observations: Tensor) -> Outputs:
        """The target network stands still during a block, so one large pass serves all of it."""
        flat = ops.reshape(observations, (-1, *observations.shape[2:]))
        outputs = self.network(select("target", state), state["background"], flat, self.precision)
        return Outputs(*(ops.reshape(x, (*observations.shape[:2], *x.shape[1:])) for x in outputs))

    def _descend(self, state: Arrays, batch: Batch, next_target: Outputs) -> tuple[Arrays, Arrays]:
        online, step = select("online", state), state["step"] + 1
        metrics, gradients = backend.value_and_grad(
            lambda weights: self.loss(weights, state, batch, next_target), online
        )
        online, moments = backend.fuse(self.optimizer.apply)(
            online, gradients, select("optimizer", state), step
        )
        return state | nest("online", online) | nest("optimizer", moments) | {"step": step}, metrics

    def _copy_target_if_due(self, state: Arrays) -> Arrays:
        agent_steps = state["step"] * self.update_period
        is_due = agent_steps % self.target_update_period < self.update_period
        target = ops.cond(is_due, lambda: select("online", state), lambda: select("target", state))
        return state | nest("target", target)
