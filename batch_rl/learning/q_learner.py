"""One gradient step of Q-learning with penalties."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from batch_rl import _seeding, backend
from batch_rl.backend import Tensor, ops
from batch_rl.data.batch import Batch
from batch_rl.learning import losses
from batch_rl.learning.arrays import Arrays, nest, select
from batch_rl.learning.networks import QNetwork
from batch_rl.learning.optimizers import Adam
from batch_rl.learning.penalties import Penalty


@dataclasses.dataclass(frozen=True, eq=False)
class QLearner:
    """Holds no state: `init` makes it, `update` maps it to the next, and it is the checkpoint."""

    network: QNetwork
    penalties: Sequence[Penalty]
    optimizer: Adam
    update_period: int  # Agent steps that one update stands for.
    target_update_period: int  # Agent steps between copies to the target network.
    background: np.ndarray | None = None  # A frame to subtract from every frame.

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

    def loss(self, online: Arrays, state: Arrays, batch: Batch) -> tuple[Tensor, Arrays]:
        """The objective as a function of the online weights, and its parts by name."""
        background = state["background"]
        outputs = self.network(online, background, batch.observation)
        next_target = self.network(select("target", state), background, batch.next_observation)

        total = self.network.head.td_loss(batch, outputs, next_target)
        metrics = {"td_loss": total}
        for penalty in self.penalties:
            metrics[penalty.name] = penalty.loss(batch, outputs)
            total = total + penalty.weight * metrics[penalty.name]

        metrics["dataset_q"] = ops.mean(losses.at_action(outputs.q_values, batch.action))
        return total, metrics

    def update(self, state: Arrays, batch: Batch) -> tuple[Arrays, Arrays]:
        """Gives the next state, and the metrics of `batch` before the step."""
        online, target = select("online", state), select("target", state)
        metrics, gradients = backend.value_and_grad(lambda w: self.loss(w, state, batch), online)

        step = state["step"] + 1
        online, moments = backend.fuse(self.optimizer.apply)(
            online, gradients, select("optimizer", state), step
        )
        copy_is_due = (step * self.update_period) % self.target_update_period < self.update_period
        target = ops.cond(copy_is_due, lambda: online, lambda: target)

        changed = nest("online", online) | nest("target", target) | nest("optimizer", moments)
        return state | changed | {"step": step}, metrics
