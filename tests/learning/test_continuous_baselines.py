"""IQL, TD3+BC and cloning against their papers' formulas in NumPy, one transition at a time."""

import dataclasses

import numpy as np
import pytest
from scipy import special, stats
from test_continuous_losses import assert_slope, mlp, q, spec_of

from batch_rl.continuous import ContinuousBCAgent, ContinuousIQLAgent, TD3BCAgent
from batch_rl.data.batch import Batch
from batch_rl.extensions import Penalty, ops
from batch_rl.learning.arrays import select

pytestmark = pytest.mark.each_backend
B, SIZE, D = 16, 3, 2


class Case:
    """A learner with random weights, and one batch."""

    def __init__(self, device, agent_class, reward_unit=1.0, **settings):
        self.agent = agent_class(hidden_sizes=(5, 6), **settings)
        spec = dataclasses.replace(spec_of(SIZE, D), reward_unit=reward_unit)
        self.learner, rng = self.agent.build(spec), np.random.default_rng(0)
        self.state = self.learner.init(0)
        for name, array in self.state.items():
            if name.startswith(("online", "target")):
                self.state[name] = np.asarray(rng.normal(0, 0.6, array.shape), np.float32)
        self.weights, self.target = select("online", self.state), select("target", self.state)
        states, next_states = rng.normal(size=(2, B, SIZE))
        discounts = 0.9 * (np.arange(B) % 4 > 0)
        columns = states, rng.uniform(-1, 1, (B, D)), rng.normal(size=B), discounts, next_states
        self.batch = Batch(*(np.array(column, np.float32) for column in columns))
        self.transitions = list(zip(*self.batch, strict=True))
        self.noise = 1 - rng.random(self.learner.noise_size(B), np.float32)
        self._update = device.compile(self.learner.update)

    def update(self, step=0):
        """The state after it, the metrics, and the gradients, which Adam's first mean holds."""
        block, before = Batch(*(x[None] for x in self.batch)), {"step": np.array(step, np.int32)}
        state, sums = self._update(self.state | before, block, self.noise[None])
        state = {name: np.asarray(value) for name, value in state.items()}
        gradients = {name: 10 * mean for name, mean in select("optimizer/mean", state).items()}
        return state, dict(zip(self.learner.metric_names, np.asarray(sums), strict=True)), gradients

    def largest_change(self, state, prefix):
        names = [name for name in state if name.startswith(prefix)]
        return max(np.abs(state[name] - self.state[name]).max() for name in names)

    def assert_targets_follow(self, state, tau):
        for name, before in self.target.items():
            expected = (1 - tau) * before + tau * state[f"online/{name}"]
            np.testing.assert_allclose(state[f"target/{name}"], expected, atol=1e-6)


def action(weights, s):
    return np.tanh(mlp(weights, "actor", s))


def test_cloning_descends_the_squared_error(device):
    case = Case(device, ContinuousBCAgent, policy_lr=0.01)

    def error(weights):
        return np.mean([(action(weights, s) - a) ** 2 for s, a, *_ in case.transitions])

    state, metrics, gradients = case.update()
    assert metrics["actor_loss"] == pytest.approx(error(case.weights), rel=1e-5)
    assert_slope(gradients, error, case.weights, "actor")
    assert case.largest_change(state, "online") == pytest.approx(0.01, rel=1e-2)


@pytest.mark.parametrize(("beta", "unit"), [(0.5, 1.0), (30.0, 4.0)])
def test_each_of_iqls_losses_trains_its_own_network(device, beta, unit):
    settings = {"expectile": 0.8, "beta": beta, "reward_scale": 2.0, "reward_shift": -1.0}
    case = Case(device, ContinuousIQLAgent, unit, **settings)

    def advantage(weights, s, a):
        return min(q(case.target, k, s, a) for k in (0, 1)) - mlp(weights, "value", s)[0]

    def value_loss(weights):
        errors = np.array([advantage(weights, s, a) for s, a, *_ in case.transitions])
        return np.mean(np.abs(0.8 - (errors < 0)) * errors**2)

    def critic_loss(weights):
        total = 0
        for s, a, r, discount, s2 in case.transitions:
            target = (2 * r - 1) / unit + discount * mlp(case.weights, "value", s2)[0]
            total += sum((q(weights, k, s, a) - target) ** 2 for k in (0, 1))
        return total / B

    def actor_loss(weights):
        total, deviation = 0, np.exp(np.float64(weights["actor/log_std"]))
        for s, a, *_ in case.transitions:
            weight = min(np.exp(beta * advantage(case.weights, s, a)), 100)
            total -= weight * stats.norm(action(weights, s), deviation).logpdf(a).sum()
        return total / B

    advantages = [advantage(case.weights, s, a) for s, a, *_ in case.transitions]
    assert min(advantages) < 0 < max(advantages)
    assert (beta * max(advantages) > np.log(100)) == (beta == 30)
    _, metrics, gradients = case.update()
    assert metrics["value_loss"] == pytest.approx(value_loss(case.weights), rel=1e-5)
    assert metrics["td_loss"] == pytest.approx(critic_loss(case.weights) / 2, rel=1e-5)
    assert metrics["actor_loss"] == pytest.approx(actor_loss(case.weights), rel=1e-4)
    values = [q(case.weights, k, s, a) for s, a, *_ in case.transitions for k in (0, 1)]
    assert metrics["dataset_q"] == pytest.approx(unit * np.mean(values), rel=1e-5)
    for loss, prefix in ((value_loss, "value"), (critic_loss, "critic"), (actor_loss, "actor")):
        assert_slope(gradients, loss, case.weights, prefix)


def test_only_iqls_actor_slows_down_along_the_cosine(device):
    rates = {"policy_lr": 0.01, "qf_lr": 0.03, "soft_target_tau": 0.25}
    case = Case(device, ContinuousIQLAgent, policy_decay_updates=300, **rates)
    state = case.update()[0]
    for network, rate in (("actor", 0.01), ("critic", 0.03), ("value", 0.03)):
        assert case.largest_change(state, f"online/{network}") == pytest.approx(rate, rel=1e-2)
    case.assert_targets_follow(state, 0.25)

    state = case.update(step=200)[0]  # (1 + cos(2 pi / 3)) / 2 is a quarter.
    ratio = case.largest_change(state, "online/actor") / case.largest_change(state, "online/value")
    assert ratio == pytest.approx(0.25 * 0.01 / 0.03, rel=1e-2)


def test_iqls_dropout_keeps_the_units_whose_noise_is_above_the_rate(device):
    case = Case(device, ContinuousIQLAgent, dropout=0.25, beta=0.0)
    weights, total = case.weights, 0
    for (x, a, *_), noise in zip(case.transitions, case.noise.reshape(B, -1), strict=True):
        for i, own in enumerate((noise[:5], noise[5:], None)):
            x = x @ weights[f"actor/dense{i}/kernel"] + weights[f"actor/dense{i}/bias"]
            x = np.tanh(x) if own is None else np.maximum(x, 0) * (own > 0.25) / 0.75
        total -= stats.norm(x, np.exp(weights["actor/log_std"])).logpdf(a).sum()
    assert case.update()[1]["actor_loss"] == pytest.approx(total / B, rel=1e-5)


def test_td3_bcs_critics_regress_on_the_smoothed_target_while_all_else_waits(device):
    case = Case(device, TD3BCAgent, policy_noise=0.6, noise_clip=0.4, reward_shift=-1.0)
    smoothing = np.clip(0.6 * special.ndtri(case.noise.reshape(B, D)), -0.4, 0.4)

    def critic_loss(weights):
        total = 0
        for (s, a, r, discount, s2), noise in zip(case.transitions, smoothing, strict=True):
            a2 = np.clip(action(case.target, s2) + noise, -1, 1)
            target = r - 1 + discount * min(q(case.target, k, s2, a2) for k in (0, 1))
            total += sum((q(weights, k, s, a) - target) ** 2 for k in (0, 1))
        return total / B

    state, metrics, gradients = case.update()
    assert metrics["td_loss"] == pytest.approx(critic_loss(case.weights) / 2, rel=1e-5)
    assert_slope(gradients, critic_loss, case.weights, "critic")
    assert case.largest_change(state, ("online/actor", "target", "optimizer/mean/actor")) == 0


def test_every_second_update_moves_td3_bcs_actor_by_the_new_first_critic(device):
    case = Case(device, TD3BCAgent, alpha=1.5, policy_lr=0.01, qf_lr=0.05, soft_target_tau=0.25)
    state, metrics, gradients = case.update(step=1)
    stepped = select("online", state)

    def values(weights):
        return np.array([q(stepped, 0, s, action(weights, s)) for s, *_ in case.transitions])

    def actor_loss(weights):
        cloning = np.mean([(action(weights, s) - a) ** 2 for s, a, *_ in case.transitions])
        return cloning - 1.5 / np.abs(values(case.weights)).mean() * values(weights).mean()

    assert metrics["actor_loss"] == pytest.approx(2 * actor_loss(case.weights), rel=1e-5)
    assert_slope(gradients, actor_loss, case.weights, "actor")
    # It is the actor's first step, which Adam makes as long as the rate.
    assert case.largest_change(state, "online/actor") == pytest.approx(0.01, rel=1e-2)
    case.assert_targets_follow(state, 0.25)


@dataclasses.dataclass(frozen=True)
class SmallActions(Penalty):
    @property
    def noise_size(self):
        return 1

    def initial_variables(self):
        return {"offset": 0.0}

    def loss(self, context):
        size = ops.mean(ops.square(context.action_at(context.batch.observation)))
        return context.noise[0] * size + context.variables["offset"]


@pytest.mark.parametrize("agent_class", [ContinuousBCAgent, ContinuousIQLAgent, TD3BCAgent])
def test_a_penalty_adds_its_gradient_and_trains_its_variable(device, agent_class):
    with_penalty, without = (
        Case(device, agent_class, penalties=[SmallActions(weight=weight)]) for weight in (3.0, 0.0)
    )

    def size(weights):
        squares = [action(weights, s) ** 2 for s, *_ in without.transitions]
        return without.noise[-1] * np.mean(squares)

    (_, metrics, gradients), plain = with_penalty.update(step=1), without.update(step=1)[2]
    offset = float(without.weights["penalty/offset"])
    assert metrics["small_actions_loss"] == pytest.approx(size(without.weights) + offset, rel=1e-5)
    added = {name: (gradients[name] - plain[name]) / 3 for name in gradients}
    assert_slope(added, size, without.weights, "actor")
    assert (added["penalty/offset"], metrics["penalty/offset"]) == pytest.approx((1, offset))
