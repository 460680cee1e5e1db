"""The pieces from which heads and penalties build their losses. CQL's own are in `cql.py`."""

import math

from batch_rl.backend import Tensor, ops

_MAX_ADVANTAGE_WEIGHT = 100
_LOG_OF_LARGEST_MULTIPLIER = math.log(1e6)


def at_action(values: Tensor, action: Tensor) -> Tensor:
    """Picks from each row the entry of its action, and gives [B, ...].

    Args:
        values: [B, A, ...].
        action: [B], integers below A.
    """
    is_chosen = ops.one_hot(action, values.shape[1], dtype=values.dtype)
    trailing_axes = (1,) * (len(values.shape) - 2)
    return ops.sum(values * ops.reshape(is_chosen, (-1, values.shape[1], *trailing_axes)), axis=1)


def lagrangian(logarithm: Tensor, excess: Tensor) -> Tensor:
    """Gives multiplier * excess, on which the network descends and the multiplier ascends.

    Args:
        logarithm: a scalar, the multiplier's logarithm. Its gradient has the opposite sign.
        excess: a scalar, by which the constraint is exceeded.
    """
    multiplier = ops.exp(ops.minimum(ops.stop_gradient(logarithm), _LOG_OF_LARGEST_MULTIPLIER))
    # A plain clip has no slope at the cap, from which the multiplier could then never return.
    may_move = ops.logical_or(logarithm < _LOG_OF_LARGEST_MULTIPLIER, excess < 0)
    slope = ops.stop_gradient(ops.where(may_move, multiplier * excess, 0.0))
    return multiplier * excess - slope * (logarithm - ops.stop_gradient(logarithm))


def huber(error: Tensor, kappa: float) -> Tensor:
    """The Huber loss of each element.

    Args:
        error: of any shape, which the result keeps.
        kappa: the loss is quadratic within this distance of zero, and linear beyond.
    """
    size = ops.abs(error)
    return ops.where(size <= kappa, 0.5 * error * error, kappa * (size - 0.5 * kappa))


def cross_entropy(logits: Tensor, probabilities: Tensor) -> Tensor:
    """The cross-entropy, averaged over the batch.

    Args:
        logits: [B, N], of the predicted distribution.
        probabilities: [B, N], the target distribution.
    """
    return -ops.mean(ops.sum(probabilities * ops.log_softmax(logits, axis=1), axis=1))


def cloning(logits: Tensor, action: Tensor) -> Tensor:
    """Behaviour cloning: the mean negative log-likelihood of the data's actions.

    Args:
        logits: [B, A], of the policy.
        action: [B], the data's actions.
    """
    return -ops.mean(at_action(ops.log_softmax(logits, axis=1), action))


def expectile(error: Tensor, tau: float) -> Tensor:
    """The asymmetric squared error, whose minimum is at the targets' expectile.

    Args:
        error: [B], each target less its prediction.
        tau: the weight of a positive error. A negative one has 1 - tau.
    """
    return ops.mean(ops.where(error < 0, 1 - tau, tau) * ops.square(error))


def advantage_weighted(log_likelihood: Tensor, advantage: Tensor, beta: float) -> Tensor:
    """Cloning with the weights exp(beta * advantage), up to 100 (Peng et al. 2019).

    Args:
        log_likelihood: [B], of the data's actions under the policy.
        advantage: [B], of those actions. It gets no gradient.
        beta: the inverse temperature.
    """
    weight = ops.exp(ops.minimum(beta * advantage, math.log(_MAX_ADVANTAGE_WEIGHT)))
    return -ops.mean(ops.stop_gradient(weight) * log_likelihood)
