"""Conservative Q-Learning for discrete actions. Start reading here.

Kumar et al. 2020, equation 4, which the paper calls CQL(H), minimises

    alpha * E[ log sum_b exp Q(s, b) - Q(s, a) ]  +  TD loss

over transitions (s, a, r, s') of the dataset. Q-learning alone overrates actions that the data
never takes, and offline nothing corrects it. The first term holds their values down.

    the sum       `objective`, whose gradient `QLearner` descends
    alpha         `minq_weight` in gin, and `Conservative.weight` here
    the penalty   `conservative_gap`
    the TD loss   `quantile_td_loss`

The paper writes the TD loss as a squared error. On Atari it uses QR-DQN's (Dabney et al. 2018): the
network gives N quantiles of each action's return, and Q is their mean. Other heads bring other TD
losses to the same sum. In shapes, B is the batch and A the actions.
"""

import dataclasses
from collections.abc import Sequence

from batch_rl.backend import Tensor, ops
from batch_rl.learning import fast_quantile_loss
from batch_rl.learning.arrays import Arrays
from batch_rl.learning.context import Context
from batch_rl.learning.losses import at_action, huber, lagrangian
from batch_rl.learning.penalties import Penalty


def objective(
    td_loss: Tensor, penalties: Sequence[Penalty], contexts: Sequence[Context]
) -> tuple[Tensor, Arrays]:
    """Equation 4: the TD loss plus the weighted penalties.

    Args:
        td_loss: a scalar.
        penalties: for CQL, just `Conservative`. DR3 and a user's own may follow it.
        contexts: for each penalty, the batch and the networks' outputs on it.

    Returns:
        The sum, and its unweighted terms by name.
    """
    total, terms = td_loss, {"td_loss": td_loss}
    for penalty, context in zip(penalties, contexts, strict=True):
        terms[penalty.name] = penalty.loss(context)
        total = total + penalty.weigh(terms[penalty.name], context)
    return total, terms


@dataclasses.dataclass(frozen=True)
class Conservative(Penalty):
    """CQL's penalty, with a fixed alpha."""

    name = "minq_loss"

    def loss(self, context: Context) -> Tensor:
        return conservative_gap(context.online.q_values, context.batch.action)

    def weigh(self, loss: Tensor, context: Context) -> Tensor:
        return self.weight * loss


def conservative_gap(q_values: Tensor, action: Tensor) -> Tensor:
    """How far a soft maximum of the Q-values stands above the Q-value of the data's action.

    Its gradient pushes down the actions that the network favours, and pushes up the data's.

    Args:
        q_values: [B, A], Q(s, .) at the data's states.
        action: [B], the data's actions.
    """
    return ops.mean(ops.logsumexp(q_values, axis=1) - at_action(q_values, action))


def quantile_td_loss(context: Context, next_action: Tensor, kappa: float) -> Tensor:
    """Regresses the quantiles at (s, a) on r + gamma * the target network's at (s', a').

    Args:
        context: the batch, and the networks' quantiles [B, A, N] at s and s'.
        next_action: [B], a', the action with the highest Q-value at s'.
        kappa: where the Huber loss turns from quadratic to linear.
    """
    batch = context.batch
    next_quantiles = at_action(context.next_target.distribution, next_action)
    targets = batch.reward[:, None] + batch.discount[:, None] * next_quantiles
    quantiles = at_action(context.online.distribution, batch.action)
    return fast_quantile_loss.quantile_huber(quantiles, targets, kappa)  # Equals the one below.


def quantile_huber(quantiles: Tensor, targets: Tensor, kappa: float) -> Tensor:
    """The loss of Dabney et al. 2018, equation 10, averaged over the batch:

        sum_i mean_j |tau_i - 1[u_ij < 0]| * huber(u_ij),  where u_ij = target_j - quantile_i

    Args:
        quantiles: [B, N], predicted at the midpoints tau_i = (i + 0.5) / N.
        targets: [B, N], samples of the Bellman target. They get no gradient.
        kappa: where the Huber loss turns from quadratic to linear.
    """
    count = quantiles.shape[1]
    tau = (ops.arange(count, dtype="float32")[:, None] + 0.5) / count
    error = ops.stop_gradient(targets)[:, None, :] - quantiles[:, :, None]  # [B, i, j]
    loss = ops.where(error < 0, 1 - tau, tau) * huber(error, kappa)
    return ops.mean(ops.sum(ops.mean(loss, axis=2), axis=1))


@dataclasses.dataclass(frozen=True)
class LagrangeConservative(Conservative):
    """Equation 30: a multiplier of alpha rises while the weighted penalty is above a threshold."""

    threshold: float

    def initial_variables(self) -> Arrays:
        return {"log_multiplier": 0.0}

    def weigh(self, loss: Tensor, context: Context) -> Tensor:
        excess = self.weight * loss - self.threshold
        return lagrangian(context.variables["log_multiplier"], excess)


@dataclasses.dataclass(frozen=True)
class FadingConservative(Conservative):
    """For an agent that goes on online, where its own mistakes now correct it."""

    half_life: int  # In updates.

    def weigh(self, loss: Tensor, context: Context) -> Tensor:
        return self.weight * ops.power(0.5, context.step / self.half_life) * loss
