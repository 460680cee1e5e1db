"""Gradient steps of Q-learning with penalties."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from batch_rl import _seeding, backend
from batch_rl._errors import BatchRLError
from batch_rl.backend import Tensor, ops
from batch_rl.data.batch import Batch
from batch_rl.learning import losses
from batch_rl.learning.arrays import Arrays, nest, require_shape, row, select
from batch_rl.learning.context import Context, Outputs
from batch_rl.learning.networks import QNetwork
from batch_rl.learning.optimizers import Optimizer
from batch_rl.learning.penalties import Penalty


@dataclasses.dataclass(frozen=True)
class QLearner:
    """Holds no state: `init` makes it, `update` maps it to the next, and it is the checkpoint."""

    network: QNetwork
    penalties: tuple[Penalty, ...]
    optimizer: Optimizer
    update_period: int  # Agent steps that one update stands for.
    target_update_period: int  # Agent steps between copies to the target network.
    # For `init`: a `background` to subtract, and another run's `online` weights.
    given: Arrays = dataclasses.field(default_factory=dict, compare=False)
    precision: str = "float32"  # Of the torso's arithmetic.
    double_q: bool = False

    def __post_init__(self) -> None:
        names = ["td_loss", *(penalty.name for penalty in self.penalties)]
        names += [name for penalty in self.penalties for name in penalty.initial_variables()]
        for name in names:
            if names.count(name) > 1:
                raise BatchRLError(f"Two of the agent's losses or variables are named {name!r}.")

    @property
    def metric_names(self) -> list[str]:
        scalars = [name for name, value in self._variables().items() if not value.shape]
        return ["td_loss", *(penalty.name for penalty in self.penalties), "dataset_q", *scalars]

    @property
    def noise_size(self) -> int:
        return self.network.head.noise_size + sum(penalty.noise_size for penalty in self.penalties)

    def init(self, seed: int) -> Arrays:
        drawn = self.network.init(_seeding.generator(seed, _seeding.Purpose.WEIGHTS))
        weights = {name: self.given.get(f"online/{name}", weight) for name, weight in drawn.items()}
        weights |= self._variables()
        background = np.zeros(self.network.observation_shape, np.float32)
        background += self.given.get("background", 0)
        return {
            **nest("online", weights),
            **nest("target", weights),
            **nest("optimizer", self.optimizer.init(weights)),
            "background": background,
            "step": np.zeros((), np.int32),
        }

    def loss(
        self, online: Arrays, state: Arrays, batch: Batch, next_target: Outputs, noise: Tensor
    ) -> tuple[Tensor, Arrays]:
        """The objective as a function of the online weights, and its parts by name."""
        context, *penalty_contexts = self._contexts(online, state, batch, next_target, noise)
        dataset_q = ops.mean(losses.at_action(context.online.q_values, batch.action))

        total = self.network.head.td_loss(context)
        metrics = {"td_loss": total, "dataset_q": dataset_q}
        for penalty, context in zip(self.penalties, penalty_contexts, strict=True):
            metrics[penalty.name] = penalty.loss(context)
            total = total + penalty.weigh(metrics[penalty.name], context)

        for name, value in (*metrics.items(), ("The sum of the weighed losses", total)):
            require_shape(name, value, ())
        return total, metrics | nest("penalty", select("penalty", online))

    def longest_block(self, step: int) -> int:
        """The updates from `step` to the next copy of the target network."""
        agent_steps_left = self.target_update_period - (
            step * self.update_period % self.target_update_period
        )
        return -(-agent_steps_left // self.update_period)

    def update(self, state: Arrays, block: Batch, noise: Tensor) -> tuple[Arrays, Tensor]:
        """Takes a step on each batch of a block [n, B, ...], where n is at most `longest_block`.

        `noise` is [n, noise_size]. Gives the next state, and the sums of `metric_names`, each
        taken before its step.
        """
        bootstraps = self.network.head._bootstraps
        next_targets = self._target_outputs(state, block.next_observation) if bootstraps else None

        def step(i: Tensor, carried: tuple[Arrays, Tensor]) -> tuple[Arrays, Tensor]:
            next_target = None if next_targets is None else row(next_targets, i)
            state, metrics = self._descend(carried[0], row(block, i), next_target, noise[i])
            return state, carried[1] + ops.stack([metrics[name] for name in self.metric_names])

        zeros = ops.zeros((len(self.metric_names),), "float32")
        state, sums = ops.fori_loop(0, block.action.shape[0], step, (state, zeros))
        return self._copy_target_if_due(state), sums

    def _variables(self) -> Arrays:
        """The penalties' own, which are kept and trained among the network's weights."""
        found = (item for penalty in self.penalties for item in penalty.initial_variables().items())
        return nest("penalty", {name: np.asarray(value, np.float32) for name, value in found})

    def _contexts(
        self, online: Arrays, state: Arrays, batch: Batch, next_target: Outputs, noise: Tensor
    ) -> Iterator[Context]:
        """For the head, and then for each penalty. They differ only in their noise."""
        at = functools.partial(self.network, online, state["background"], precision=self.precision)
        outputs = at(batch.observation)
        next_online = functools.cache(lambda: at(batch.next_observation))
        step, variables = ops.cast(state["step"], "float32"), select("penalty", online)
        for size in (self.network.head.noise_size, *(p.noise_size for p in self.penalties)):
            own, noise = noise[:size], noise[size:]
            yield Context(
                batch, outputs, next_target, step, own, variables, next_online, self.double_q
            )

    def _target_outputs(self, state: Arrays, observations: Tensor) -> Outputs:
        """The target network stands still during a block, so one large pass serves all of it."""
        flat = ops.reshape(observations, (-1, *observations.shape[2:]))
        outputs = self._target_pass(state, flat)
        return Outputs(*(ops.reshape(x, (*observations.shape[:2], *x.shape[1:])) for x in outputs))

    def _target_pass(self, state: Arrays, observations: Tensor) -> Outputs:
        weights = select("target", state)
        return self.network(weights, state["background"], observations, self.precision)

    def _descend(self, state: Arrays, *inputs: Any) -> tuple[Arrays, Arrays]:
        online, step = select("online", state), state["step"] + 1
        metrics, gradients = backend.value_and_grad(
            lambda weights: self.loss(weights, state, *inputs), online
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
