"""Penalties: the weighted terms that an agent adds to its TD loss."""

import dataclasses
from collections.abc import Callable

from batch_rl.backend import Tensor
from batch_rl.data.batch import Batch
from batch_rl.learning import losses
from batch_rl.learning.heads import Outputs


@dataclasses.dataclass(frozen=True)
class Penalty:
    """A scalar `loss(batch, outputs)`. It is logged, unweighted, under its name."""

    name: str
    weight: float
    loss: Callable[[Batch, Outputs], Tensor]


def conservative(weight: float) -> Penalty:
    """CQL's penalty."""
    return Penalty("minq_loss", weight, _conservative_gap)


def _conservative_gap(batch: Batch, outputs: Outputs) -> Tensor:
    return losses.conservative_gap(outputs.q_values, batch.action)
