"""Gradient steps of Q-learning with penalties."""

import dataclasses
import functools
import math
import operator
from typing import Any

import numpy as np

from batch_rl import backend
from batch_rl.backend import Tensor, ops
from batch_rl.data.batch import Batch
from batch_rl.learning import cql, losses
from batch_rl.learning.arrays import Arrays, nest, require_shape, row, select
from batch_rl.learning.context import Context, Outputs
from batch_rl.learning.networks import QNetwork
from batch_rl.learning.optimizers import Optimizer, joint_norm
from batch_rl.learning.penalties import Penalty, check_names, initial_variables
from batch_rl.util import seeding


@dataclasses.dataclass(frozen=True)
class QLearner:
    """Pure functions of a state: `init` makes it, `update` advances it, a checkpoint saves it."""

    network: QNetwork
    penalties: tuple[Penalty, ...]
    optimizer: Optimizer
    update_period: int  # Agent steps that one update stands for.
    target_update_period: int  # Agent steps between copies to the target network.
    precision: str = "float32"  # Of the torso's arithmetic.
    double_q: bool = False

    def __post_init__(self) -> None:
        check_names(self.network.head.loss_names, self.penalties)

    @property
    def metric_names(self) -> list[str]:
        variables = initial_variables(self.penalties)
        scalars = [name for name, value in variables.items() if not value.shape]
        penalties = [penalty.name for penalty in self.penalties]
        return [*self.network.head.loss_names, *penalties, "dataset_q", "gradient_norm", *scalars]

    def noise_size(self, batch_size: int) -> int:
        own = self.network.noise_size + self.network.head.noise_size
        return own + sum(penalty.noise_size for penalty in self.penalties)

    def init(self, seed: int) -> Arrays:
        """The state before the first update."""
        weights = self.network.init(seeding.generator(seed, seeding.Purpose.WEIGHTS))
        weights |= initial_variables(self.penalties)
        return {
            **nest("online", weights),
            **nest("target", weights),
            **nest("optimizer", self.optimizer.init(weights)),
            "background": np.zeros(self.network.background_shape, np.float32),
            "step": np.zeros((), np.int32),
        }

    def loss(
        self, online: Arrays, state: Arrays, batch: Batch, next_target: Outputs, noise: Tensor
    ) -> tuple[Tensor, Arrays]:
        """Gives `cql.objective` as a function of the online weights, and the metrics by name.

        Args:
            online: the online network's weights, and the penalties' variables.
            state: the learner's, for the background and the step.
            batch: B transitions.
            next_target: the target network's outputs at their next states.
            noise: [noise_size], uniform on (0, 1].
        """
        unit = self.network.reward_unit
        if unit != 1:
            batch = batch._replace(reward=batch.reward / unit)
        context, *penalty_contexts = self._contexts(online, state, batch, next_target, noise)
        dataset_q = unit * ops.mean(losses.at_action(context.online.q_values, batch.action))
        head = self.network.head
        head_losses = {name: getattr(head, name)(context) for name in head.loss_names}
        for name, term in head_losses.items():
            require_shape(name, term, ())
        td_loss = functools.reduce(operator.add, head_losses.values())
        total, terms = cql.objective(td_loss, self.penalties, penalty_contexts)

        for name, term in terms.items():
            require_shape(name, term, ())
        require_shape("The sum of the weighed losses", total, ())
        variables = nest("penalty", select("penalty", online))
        return total, {"dataset_q": dataset_q} | terms | head_losses | variables

    def longest_block(self, step: int) -> int:
        """The updates from `step` to the next copy of the target network."""
        agent_steps_left = self.target_update_period - (
            step * self.update_period % self.target_update_period
        )
        return math.ceil(agent_steps_left / self.update_period)

    def update(self, state: Arrays, block: Batch, noise: Tensor) -> tuple[Arrays, Tensor]:
        """Takes a gradient step on each of n batches, where n is at most `longest_block`.

        Args:
            state: from `init`, or from the last call.
            block: the batches, each field [n, B, ...].
            noise: [n, noise_size], uniform on (0, 1].

        Returns:
            The next state, and the sums of `metric_names`, each taken before its step.
        """
        next_targets = None
        if self.network.head.uses_target_network:
            next_targets = self._target_outputs(state, block)

        def step(i: Tensor, carried: tuple[Arrays, Tensor]) -> tuple[Arrays, Tensor]:
            state, sums = carried
            next_target = None if next_targets is None else row(next_targets, i)
            state, metrics = self._gradient_step(state, row(block, i), next_target, noise[i])
            return state, sums + ops.stack([metrics[name] for name in self.metric_names])

        zeros = ops.zeros((len(self.metric_names),), "float32")
        state, sums = ops.fori_loop(0, block.action.shape[0], step, (state, zeros))
        return self._copy_target_if_due(state), sums

    def _contexts(
        self, online: Arrays, state: Arrays, batch: Batch, next_target: Outputs, noise: Tensor
    ) -> list[Context]:
        """A context for the head, and then one for each penalty. Only their noise differs."""
        online_pass = functools.partial(self._pass, online, state, batch.action)
        size = self.network.noise_size
        outputs, noise = online_pass(batch.observation, noise=noise[:size]), noise[size:]
        shared = Context(
            batch=batch,
            online=outputs,
            next_target=next_target,
            step=ops.cast(state["step"], "float32"),
            noise=noise,
            variables=select("penalty", online),
            weights=online,
            target_weights=select("target", state),
            _online_pass=online_pass,
            _target_pass=functools.partial(
                self._pass, select("target", state), state, batch.action
            ),
            _is_double=self.double_q,
        )
        contexts = []
        for size in (self.network.head.noise_size, *(p.noise_size for p in self.penalties)):
            own, noise = noise[:size], noise[size:]
            contexts.append(dataclasses.replace(shared, noise=own))
        return contexts

    def _target_outputs(self, state: Arrays, block: Batch) -> Outputs:
        """The target network stands still during a block, so one large pass serves all of it."""
        states = ops.reshape(block.next_observation, (-1, *block.next_observation.shape[2:]))
        outputs = self._pass(
            select("target", state), state, ops.reshape(block.action, (-1,)), states
        )
        return Outputs(*(ops.reshape(x, (*block.action.shape, *x.shape[1:])) for x in outputs))

    def _pass(
        self,
        weights: Arrays,
        state: Arrays,
        action: Tensor,
        observation: Tensor,
        noise: Tensor = None,
    ) -> Outputs:
        return self.network.on_transitions(
            weights, state["background"], observation, action, self.precision, noise
        )

    def _gradient_step(
        self, state: Arrays, batch: Batch, next_target: Any, noise: Tensor
    ) -> tuple[Arrays, Arrays]:
        online, step = select("online", state), state["step"] + 1
        (_, metrics), gradients = backend.value_and_grad(
            lambda weights: self.loss(weights, state, batch, next_target, noise), online
        )
        metrics["gradient_norm"] = backend.fuse(joint_norm)(gradients)
        online, moments = backend.fuse(self.optimizer.apply)(
            online, gradients, select("optimizer", state), step
        )
        return state | nest("online", online) | nest("optimizer", moments) | {"step": step}, metrics

    def _copy_target_if_due(self, state: Arrays) -> Arrays:
        agent_steps = state["step"] * self.update_period
        is_due = agent_steps % self.target_update_period < self.update_period
        target = ops.cond(is_due, lambda: select("online", state), lambda: select("target", state))
        return state | nest("target", target)
