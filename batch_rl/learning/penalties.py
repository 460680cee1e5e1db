"""Penalties: the weighted terms that an agent adds to its TD loss."""

import abc
import dataclasses
import re

from batch_rl.backend import Tensor, ops
from batch_rl.learning import losses
from batch_rl.learning.arrays import Arrays
from batch_rl.learning.context import Context
from batch_rl.learning.heads import BCQHead


@dataclasses.dataclass(frozen=True)
class Penalty(abc.ABC):
    """Subclass it as a frozen dataclass."""

    weight: float = dataclasses.field(default=1.0, kw_only=True)

    @property
    def name(self) -> str:
        """`loss` is logged under it, unweighted. A LargeMargin's is 'large_margin_loss'."""
        return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(self).__name__).lower() + "_loss"

    @property
    def noise_size(self) -> int:
        """The random numbers that `loss` finds in `context.noise`."""
        return 0

    def initial_variables(self) -> Arrays:
        """They are trained with the network, and `loss` finds them in `context.variables`."""
        return {}

    @abc.abstractmethod
    def loss(self, context: Context) -> Tensor:
        """A scalar."""

    def weigh(self, loss: Tensor, context: Context) -> Tensor:
        """What is added to the objective."""
        return self.weight * loss


@dataclasses.dataclass(frozen=True)
class Conservative(Penalty):
    """CQL (Kumar et al. 2020)."""

    name = "minq_loss"

    def loss(self, context: Context) -> Tensor:
        return losses.conservative_gap(context.online.q_values, context.batch.action)


@dataclasses.dataclass(frozen=True)
class LagrangeConservative(Conservative):
    """CQL's equation 30: a multiplier rises while the weighted penalty is above a threshold."""

    threshold: float

    def initial_variables(self) -> Arrays:
        return {"log_multiplier": 0.0}

    def weigh(self, loss: Tensor, context: Context) -> Tensor:
        excess = self.weight * loss - self.threshold
        return losses.lagrangian(context.variables["log_multiplier"], excess)


@dataclasses.dataclass(frozen=True)
class DR3(Penalty):
    """Kumar et al. 2021: keeps the features of s and s' from growing together."""

    def loss(self, context: Context) -> Tensor:
        return ops.mean(ops.sum(context.online.features * context.next_online.features, axis=1))


@dataclasses.dataclass(frozen=True)
class Cloning(Penalty):
    """Trains a `BCQHead`'s logits, and keeps them small."""

    logit_decay: float

    def loss(self, context: Context) -> Tensor:
        logits = BCQHead.logits(context.online)
        size = ops.mean(ops.square(logits))
        return losses.cloning(logits, context.batch.action) + self.logit_decay * size
