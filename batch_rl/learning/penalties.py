"""Penalties: the weighted terms that an agent adds to its TD loss. CQL's is in `cql.py`."""

import abc
import dataclasses
import re

from batch_rl.backend import Tensor, ops
from batch_rl.learning.arrays import Arrays
from batch_rl.learning.context import Context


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
    def loss(self, context: Context) -> Tensor:
        """The unweighted penalty for one batch, a scalar."""

    def weigh(self, loss: Tensor, context: Context) -> Tensor:
        """Turns the scalar `loss` into the scalar that is added to the objective."""
        return self.weight * loss


@dataclasses.dataclass(frozen=True)
class DR3(Penalty):
    """Kumar et al. 2021: keeps the features of s and s' from growing together."""

    def loss(self, context: Context) -> Tensor:
        return ops.mean(ops.sum(context.online.features * context.next_online.features, axis=1))
