"""Penalties: the weighted terms that an agent adds to its TD loss. CQL's is in `cql.py`."""

import abc
import dataclasses
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from batch_rl.backend import Tensor, ops
from batch_rl.learning.arrays import Arrays, nest
from batch_rl.learning.context import Context
from batch_rl.util.errors import BatchRLError


@dataclasses.dataclass(frozen=True)
class Penalty(abc.ABC):
    """A term that is added to the TD loss. Subclass it as a frozen dataclass."""

    weight: float = dataclasses.field(default=1.0, kw_only=True)

    @property
    def name(self) -> str:
        """The key under which `loss` is logged. The class LargeMargin gives 'large_margin_loss'."""
        return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(self).__name__).lower() + "_loss"

    @property
    def noise_size(self) -> int:
        """How many random numbers `loss` finds in `context.noise`."""
        return 0

    def initial_variables(self) -> Arrays:
        """Arrays to train with the network. `loss` finds them in `context.variables`."""
        return {}

    @abc.abstractmethod
    def loss(self, context: Any) -> Tensor:
        """The unweighted penalty, a scalar, for one batch's `Context` or `ContinuousContext`."""

    def weigh(self, loss: Tensor, context: Any) -> Tensor:
        """Turns the scalar `loss` into the scalar that is added to the objective."""
        return self.weight * loss


def initial_variables(penalties: Sequence[Penalty]) -> Arrays:
    """They are kept and trained among the network's weights."""
    items = (item for penalty in penalties for item in penalty.initial_variables().items())
    return nest("penalty", {name: np.asarray(value, np.float32) for name, value in items})


def check_names(taken: Sequence[str], penalties: Sequence[Penalty]) -> None:
    names = [*taken, *(n for each in penalties for n in (each.name, *each.initial_variables()))]
    for name in names:
        if names.count(name) > 1:
            raise BatchRLError(f"Two of the agent's losses or variables are named {name!r}.")


@dataclasses.dataclass(frozen=True)
class DR3(Penalty):
    """Kumar et al. 2021: keeps the features of s and s' from growing together."""

    def loss(self, context: Context) -> Tensor:
        return ops.mean(ops.sum(context.online.features * context.next_online.features, axis=1))
