"""The gradient steps of an agent with continuous actions. Its own file has the losses."""

import abc
import dataclasses
import sys
from collections.abc import Callable, Mapping
from typing import ClassVar, Generic, TypeAlias, TypeVar

import numpy as np

from batch_rl import backend
from batch_rl.agents.continuous import ContinuousAgent
from batch_rl.backend import Tensor, ops
from batch_rl.data.batch import Batch
from batch_rl.learning import penalties
from batch_rl.learning.actor_critic import ActorCritic
from batch_rl.learning.arrays import Arrays, nest, require_shape, row, select
from batch_rl.learning.context import ContinuousContext
from batch_rl.learning.optimizers import adam, joint_norm
from batch_rl.util import seeding

_Agent = TypeVar("_Agent", bound=ContinuousAgent)
Loss: TypeAlias = Callable[[ContinuousContext], tuple[Tensor, Arrays]]  # A scalar, and metrics.


@dataclasses.dataclass(frozen=True)
class ContinuousLearner(abc.ABC, Generic[_Agent]):
    """A `Learner`. A subclass says what one update does, by `descend` and `move_targets`."""

    networks_with_targets: ClassVar[tuple[str, ...]] = ("critic",)

    network: ActorCritic
    agent: _Agent

    def __post_init__(self) -> None:
        penalties.check_names([*self.own_metric_names, *self.own_variables], self.agent.penalties)

    @abc.abstractmethod
    def step(self, state: Arrays, batch: Batch, noise: Tensor) -> tuple[Arrays, Arrays]:
        """One update. Gives the next state, and the metrics by name."""

    @property
    @abc.abstractmethod
    def own_metric_names(self) -> list[str]: ...

    @property
    def own_variables(self) -> list[str]:
        """Scalars that start at 0, and are trained with the networks."""
        return []

    def own_noise_size(self, batch_size: int) -> int:
        return 0

    def descend(
        self,
        loss: Loss,
        state: Arrays,
        batch: Batch,
        noise: Tensor,
        rates: Mapping[str, Tensor],
        count: Tensor | None = None,
    ) -> tuple[Arrays, Arrays]:
        """Takes Adam's step on a loss plus the user's penalties, and gives the state and metrics.

        Args:
            loss: of the context.
            state: the learner's.
            batch: B transitions, with actions [B, D].
            noise: [noise_size], uniform on (0, 1].
            rates: by how a weight's name begins. The first match counts, and other weights stay.
            count: these weights' steps, with this one. By default, the updates'.
        """
        online, target = select("online", state), select("target", state)
        rate_of = {
            name: next(rate for start, rate in rates.items() if name.startswith(start))
            for name in sorted(online)
            if name.startswith(tuple(rates))
        }

        def objective(trained: Arrays) -> tuple[Tensor, Arrays]:
            size, step = (
                self.own_noise_size(batch.reward.shape[0]),
                ops.cast(state["step"], "float32"),
            )
            context = ContinuousContext(
                batch, step, noise[:size], online | trained, target, self.network, self.agent.dtype
            )
            total, metrics = loss(context)
            for penalty in self.agent.penalties:
                own = dataclasses.replace(context, noise=noise[size : size + penalty.noise_size])
                size += penalty.noise_size
                metrics[penalty.name] = penalty.loss(own)
                require_shape(penalty.name, metrics[penalty.name], ())
                total += penalty.weigh(metrics[penalty.name], own)
            require_shape("The sum of the weighed losses", total, ())
            return total, metrics

        (_, metrics), gradients = backend.value_and_grad(objective, {n: online[n] for n in rate_of})
        count = state["step"] + 1 if count is None else count
        changed, norm = backend.fuse(_adam)(
            {name: online[name] for name in rate_of},
            gradients,
            select("optimizer", state),
            rate_of,
            count,
        )
        return state | changed, metrics | {"gradient_norm": norm}

    def move_targets(self, state: Arrays, tau: float) -> Arrays:
        """The Polyak step."""
        target = select("target", state)
        online = {name: state[f"online/{name}"] for name in target}
        return state | nest("target", backend.fuse(_polyak)(target, online, tau))

    @property
    def metric_names(self) -> list[str]:
        of_penalties = [penalty.name for penalty in self.agent.penalties]
        return [*self.own_metric_names, *of_penalties, "gradient_norm", *self._scalars]

    def noise_size(self, batch_size: int) -> int:
        return self.own_noise_size(batch_size) + sum(p.noise_size for p in self.agent.penalties)

    def init(self, seed: int) -> Arrays:
        weights = self.network.init(seeding.generator(seed, seeding.Purpose.WEIGHTS))
        target = {n: w for n, w in weights.items() if n.startswith(self.networks_with_targets)}
        weights |= self._variables
        return {
            **nest("online", weights),
            **nest("target", target),
            **nest("optimizer", adam(1.0).init(weights)),
            "step": np.zeros((), np.int32),
        }

    def longest_block(self, step: int) -> int:
        """There is no limit: the target networks move within the updates."""
        return sys.maxsize

    def update(self, state: Arrays, block: Batch, noise: Tensor) -> tuple[Arrays, Tensor]:
        """Takes a `step` on each batch of a block, as `QLearner.update` does."""

        def advance(i: Tensor, carried: tuple[Arrays, Tensor]) -> tuple[Arrays, Tensor]:
            before, sums = carried
            after, metrics = self.step(before, row(block, i), noise[i])
            metrics |= {name: before[f"online/{name}"] for name in self._scalars}
            sums += ops.stack([metrics[name] for name in self.metric_names])
            return after | {"step": before["step"] + 1}, sums

        carried = state, ops.zeros((len(self.metric_names),), "float32")
        if block.action.shape[0] == 1:  # As with any large batch. A loop of one only costs.
            return advance(0, carried)
        state, sums = ops.fori_loop(0, block.action.shape[0], advance, carried)
        return state, sums

    @property
    def _variables(self) -> Arrays:
        own = {name: np.zeros((), np.float32) for name in self.own_variables}
        return nest("penalty", own) | penalties.initial_variables(self.agent.penalties)

    @property
    def _scalars(self) -> list[str]:
        return [name for name, value in self._variables.items() if not value.shape]


def _adam(
    weights: Arrays, gradients: Arrays, moments: Arrays, rates: Arrays, count: Tensor
) -> tuple[Arrays, Tensor]:
    """Gives the part of the state that changes, and the gradient's norm."""
    changed: Arrays = {}
    for name, gradient in gradients.items():
        new, new_moments = adam(1.0).apply(weights, {name: gradient}, moments, count, rates[name])
        changed |= nest("online", new) | nest("optimizer", new_moments)
    return changed, joint_norm(gradients)


def _polyak(target: Arrays, online: Arrays, tau: float) -> Arrays:
    return {name: weight + tau * (online[name] - weight) for name, weight in target.items()}
