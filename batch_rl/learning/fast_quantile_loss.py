"""`cql.quantile_huber`, with the same value and gradient, in one pass over memory.

Automatic differentiation of the plain form keeps several arrays of [B, N, N]. Here one pass
computes both the loss and its slope, and the slope is handed to the gradient.
"""

import functools
import math

from batch_rl import backend
from batch_rl.backend import Tensor, ops

_MAX_UNROLLED_TERMS = 20  # More would only take longer to compile.


def quantile_huber(quantiles: Tensor, targets: Tensor, kappa: float) -> Tensor:
    """Gives a scalar.

    Args:
        quantiles: [B, N], predicted at the midpoints tau_i = (i + 0.5) / N.
        targets: [B, N], samples of the Bellman target. They get no gradient.
        kappa: where the Huber loss turns from quadratic to linear.
    """
    fixed = ops.stop_gradient(quantiles)
    partial_sums = backend.fuse(functools.partial(_losses_and_slopes, kappa=kappa))
    loss, slope = partial_sums(fixed, ops.stop_gradient(targets))
    # Its value is zero, and its gradient in `quantiles` is the loss's.
    zero_with_gradient = ops.sum(ops.sum(slope, axis=1) * (fixed - quantiles))
    return (ops.sum(loss) + zero_with_gradient) / math.prod(targets.shape)


def _losses_and_slopes(quantiles: Tensor, targets: Tensor, kappa: float) -> tuple[Tensor, Tensor]:
    """Each quantile's loss, and its derivative in the error, partly summed over the targets.

    The targets are split into equal groups, whose terms a Python loop adds. On a CPU, XLA
    vectorises that, where a reduction takes several times as long. Both results are
    [B, targets in a group, N].
    """
    count = quantiles.shape[1]
    num_groups = max(n for n in range(1, _MAX_UNROLLED_TERMS + 1) if count % n == 0)
    tau = (ops.arange(count, dtype="float32") + 0.5) / count
    loss = slope = 0.0
    for group in ops.split(targets, num_groups, axis=1):
        error = group[:, :, None] - quantiles[:, None, :]  # [B, target, predicted]
        # huber(error) is clipped * (error - clipped / 2), and its derivative is clipped.
        clipped = ops.clip(error, -kappa, kappa)
        weighted = ops.where(error < 0, 1 - tau, tau) * clipped
        loss += weighted * (error - 0.5 * clipped)
        slope += weighted
    return loss, slope
