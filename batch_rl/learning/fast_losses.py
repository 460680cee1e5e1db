"""Faster forms of the losses. Each is tested against its plain form in `losses.py`."""

import functools
import math

from batch_rl import backend
from batch_rl.backend import Tensor, ops

_MOST_TERMS = 20  # More would only take longer to compile.


def quantile_huber(quantiles: Tensor, targets: Tensor, kappa: float) -> Tensor:
    """`losses.quantile_huber`, without its arrays of N squared. The targets get no gradient."""
    fixed = ops.stop_gradient(quantiles)
    partial_sums = backend.fuse(functools.partial(_losses_and_slopes, kappa=kappa))
    loss, slope = partial_sums(fixed, ops.stop_gradient(targets))
    zero_with_gradient = ops.sum(ops.sum(slope, axis=1) * (fixed - quantiles))
    return (ops.sum(loss) + zero_with_gradient) / math.prod(targets.shape)


def _losses_and_slopes(quantiles: Tensor, targets: Tensor, kappa: float) -> tuple[Tensor, Tensor]:
    """Each is [B, groups, N]: for each quantile, summed over a group of targets.

    The sum is written out term by term. On a CPU, XLA vectorises that, where a reduction takes
    several times as long.
    """
    count = quantiles.shape[1]
    num_terms = max(n for n in range(1, _MOST_TERMS + 1) if count % n == 0)
    midpoints = (ops.arange(count, dtype="float32") + 0.5) / count
    loss = slope = 0.0
    for group in ops.split(targets, num_terms, axis=1):
        error = group[:, :, None] - quantiles[:, None, :]  # [B, target, predicted]
        clipped = ops.clip(error, -kappa, kappa)  # The Huber loss's derivative.
        weighted = ops.where(error < 0, 1 - midpoints, midpoints) * clipped
        loss += weighted * (error - 0.5 * clipped)
        slope += weighted
    return loss, slope
