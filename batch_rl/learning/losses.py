"""The terms of the objective, in their plainest form. docs/cql.md sets them beside the paper."""

import math

import numpy as np

from batch_rl.backend import Tensor, ops

_LOG_OF_LARGEST_MULTIPLIER = math.log(1e6)


def at_action(values: Tensor, action: Tensor) -> Tensor:
    """Picks each row's action: [B, A, ...] and [B] give [B, ...]."""
    is_chosen = ops.one_hot(action, values.shape[1], dtype=values.dtype)
    trailing_axes = (1,) * (len(values.shape) - 2)
    return ops.sum(values * ops.reshape(is_chosen, (-1, values.shape[1], *trailing_axes)), axis=1)


def conservative_gap(q_values: Tensor, action: Tensor) -> Tensor:
    """The CQL(H) penalty: Kumar et al. 2020, equation 4, without its weight.

    Args:
        q_values: [B, A], Q(s, .) at the data's states.
        action: [B], the data's actions.
    """
    return ops.mean(ops.logsumexp(q_values, axis=1) - at_action(q_values, action))


def lagrangian(logarithm: Tensor, excess: Tensor) -> Tensor:
    """The network descends on multiplier * excess, and the multiplier's logarithm ascends."""
    multiplier = ops.exp(ops.minimum(ops.stop_gradient(logarithm), _LOG_OF_LARGEST_MULTIPLIER))
    # A plain clip has no slope at the cap, from which the multiplier could then never return.
    may_move = ops.logical_or(logarithm < _LOG_OF_LARGEST_MULTIPLIER, excess < 0)
    slope = ops.stop_gradient(ops.where(may_move, multiplier * excess, 0.0))
    return multiplier * excess - slope * (logarithm - ops.stop_gradient(logarithm))


def huber(error: Tensor, kappa: float) -> Tensor:
    """Quadratic within `kappa` of zero, and linear beyond."""
    size = ops.abs(error)
    return ops.where(size <= kappa, 0.5 * error * error, kappa * (size - 0.5 * kappa))


def quantile_huber(quantiles: Tensor, targets: Tensor, kappa: float) -> Tensor:
    """The QR-DQN loss: Dabney et al. 2018, equation 10.

    Summed over predicted quantiles, and averaged over targets and the batch.

    Args:
        quantiles: [B, N], predicted at the midpoints (i + 0.5) / N.
        targets: [B, N], samples of the Bellman target.
        kappa: where the Huber loss turns linear.
    """
    count = quantiles.shape[1]
    midpoints = (ops.arange(count, dtype="float32")[:, None] + 0.5) / count
    error = targets[:, None, :] - quantiles[:, :, None]  # [B, predicted, target]
    weight = ops.where(error < 0, 1 - midpoints, midpoints)
    return ops.mean(ops.sum(ops.mean(weight * huber(error, kappa), axis=2), axis=1))


def cross_entropy(logits: Tensor, probabilities: Tensor) -> Tensor:
    """Both are [B, N]. Averaged over the batch."""
    return -ops.mean(ops.sum(probabilities * ops.log_softmax(logits, axis=1), axis=1))


def cloning(logits: Tensor, action: Tensor) -> Tensor:
    """The cross-entropy of logits [B, A] to the data's actions [B]."""
    return -ops.mean(at_action(ops.log_softmax(logits, axis=1), action))


def project(returns: Tensor, probabilities: Tensor, support: np.ndarray) -> Tensor:
    """Shares each return's probability between its two nearest atoms: Bellemare et al. 2017, eq. 7.

    Args:
        returns: [B, N]. One beyond the support counts as its end.
        probabilities: [B, N], of those returns.
        support: [N], evenly spaced.
    """
    spacing = (support[-1] - support[0]) / (len(support) - 1)
    clipped = ops.clip(returns, support[0], support[-1])
    distance = ops.abs(clipped[:, None, :] - support[:, None]) / spacing  # [B, atom, return]
    return ops.sum(ops.relu(1 - distance) * probabilities[:, None, :], axis=2)


def gaussian_histogram(mean: Tensor, deviation: float, edges: np.ndarray) -> Tensor:
    """A Gaussian's mass in each bin, renormalised: Farebrother et al. 2024, section 3.1.

    Args:
        mean: [B]. One beyond the edges counts as the nearer, or no mass might be left.
        deviation: the Gaussian's standard deviation.
        edges: [N + 1], of the bins.
    """
    clipped = ops.clip(mean, edges[0], edges[-1])[:, None]
    cumulative = ops.erf(ops.subtract(edges, clipped) / (2**0.5 * deviation))
    return (cumulative[:, 1:] - cumulative[:, :-1]) / (cumulative[:, -1:] - cumulative[:, :1])
