"""The mathematics, against values worked out apart from the code."""

import math

import numpy as np
import pytest
import tensorflow as tf

from batch_rl import backend
from batch_rl.data.batch import Batch
from batch_rl.learning import losses, penalties
from batch_rl.learning.arrays import select
from batch_rl.learning.heads import QuantileHead
from batch_rl.learning.networks import QNetwork
from batch_rl.learning.optimizers import Adam
from batch_rl.learning.policies import GreedyPolicy
from batch_rl.learning.q_learner import QLearner
from batch_rl.learning.torsos import ConvTorso

SHAPE = (8, 8, 4)


def floats(values):
    return tf.constant(values, tf.float32)


def small_learner(minq_weight=1.0, pixel_scale=255.0, target_update_period=8000, background=None):
    return QLearner(
        QNetwork(SHAPE, pixel_scale, ConvTorso((8, 8, 8), 16), QuantileHead(3, 5, kappa=1.0)),
        [penalties.conservative(minq_weight)],
        Adam(0.01, 0.9, 0.999, 1e-8),
        update_period=4,
        target_update_period=target_update_period,
        background=background,
    )


def last_steps(count=4):
    """Action 1 ends the episode with a reward of 2."""
    frames = np.random.default_rng(0).integers(200, size=(count, *SHAPE), dtype=np.uint8)
    ones = np.ones(count, np.float32)
    return Batch(frames, ones.astype(np.int32), 2 * ones, 0 * ones, frames)


def test_conservative_gap():
    q_values = floats([[0, math.log(3)], [1000, 1000]])  # A plain exp would overflow.
    gap = losses.conservative_gap(q_values, np.array([0, 1]))
    assert float(gap) == pytest.approx((math.log(4) + math.log(2)) / 2, rel=1e-4)


@pytest.mark.parametrize(
    ("kappa", "expected"),
    [
        # Quantiles 0 and 1 stand at 1/4 and 3/4. Their errors are (0.5, 3) and (-0.5, 2).
        (1.0, (0.25 * 0.125 + 0.25 * 2.5) / 2 + (0.25 * 0.125 + 0.75 * 1.5) / 2),
        (2.0, (0.25 * 0.125 + 0.25 * 4.0) / 2 + (0.25 * 0.125 + 0.75 * 2.0) / 2),
    ],
)
def test_quantile_huber(kappa, expected):
    loss = losses.quantile_huber(floats([[0, 1], [0, 1]]), floats([[0.5, 3], [3, 0.5]]), kappa)
    assert float(loss) == pytest.approx(expected)


def test_a_fused_loss_passes_on_the_scaled_gradient():
    fused = backend.fuse_loss(lambda prediction, target: tf.reduce_sum((prediction - target) ** 2))
    value, gradient = backend.value_and_grad(
        lambda p: (loss := 5 * fused(p, floats([0, 4])), loss), floats([1, 2])
    )
    assert (float(value), gradient.numpy().tolist()) == (25, [10, -20])


def test_adam_equals_tensorflow_1s():
    rng = np.random.default_rng(0)
    settings = {"learning_rate": 0.01, "beta1": 0.8, "beta2": 0.99, "epsilon": 0.003}
    ours, theirs = Adam(**settings), tf.compat.v1.train.AdamOptimizer(**settings)
    weights = {"w": np.zeros(20, np.float32)}
    moments, variable = ours.init(weights), tf.Variable(weights["w"])
    for step in range(1, 30):
        gradient = floats(rng.normal(size=20) * np.logspace(-5, 0, 20))
        weights, moments = ours.apply(weights, {"w": gradient}, moments, step)
        theirs.apply_gradients([(gradient, variable)])
    np.testing.assert_allclose(weights["w"], variable, rtol=1e-4)


def test_the_learning_rate_halves_in_each_half_life():
    # With both betas zero, a step's length is the rate itself.
    adam, weights = Adam(0.8, 0.0, 0.0, 1e-12, half_life=100), {"w": np.zeros(1, np.float32)}
    for step, rate in [(100, 0.4), (300, 0.1)]:
        stepped, _ = adam.apply(weights, {"w": floats([3])}, adam.init(weights), step)
        assert float(stepped["w"][0]) == pytest.approx(-rate)


def test_initial_weights_are_spread_as_dopamines():
    network = QNetwork((84, 84, 4), 255.0, ConvTorso((32, 64, 64), 512), QuantileHead(6, 200, 1.0))
    theirs = tf.compat.v1.variance_scaling_initializer(3**-0.5, "fan_in", "uniform", seed=0)
    for name, weight in network.init(np.random.default_rng(0)).items():
        expected = theirs(weight.shape).numpy() if name.endswith("kernel") else np.zeros(1)
        assert weight.max() == pytest.approx(expected.max(), rel=0.01)
        assert weight.std() == pytest.approx(expected.std(), rel=0.03)


@pytest.mark.parametrize(("period", "expected"), [(12, [3, 6]), (10, [3, 5, 8]), (3, range(1, 9))])
def test_the_target_is_copied_once_a_period_of_agent_steps(period, expected):
    learner = small_learner(target_update_period=period)
    state, update, copied_after = learner.init(0), backend.compile(learner.update), []
    for number in range(1, 9):
        before = state["target/head/bias"]
        state, _ = update(state, last_steps())
        if not np.array_equal(before, state["target/head/bias"]):
            copied_after.append(number)
            for name, weight in select("online", state).items():
                np.testing.assert_array_equal(state[f"target/{name}"], weight)
    assert copied_after == list(expected)


def test_training_finds_the_reward_and_the_penalty_lowers_unseen_actions():
    batch, q_values = last_steps(), {}
    for weight in (0.0, 1.0):
        learner = small_learner(weight)
        state, update = learner.init(0), backend.compile(learner.update)
        for _ in range(300):
            state, _ = update(state, batch)
        policy = GreedyPolicy(learner.network.describe(), state)
        q_values[weight] = policy.q_values(batch.observation)
        assert q_values[weight][:, 1] == pytest.approx(2, abs=0.05)
    assert (q_values[1.0][:, [0, 2]] < q_values[0.0][:, [0, 2]] - 2).all()


def test_the_policy_applies_the_background_and_the_scale():
    background = np.arange(64, dtype=np.uint8).reshape(8, 8)
    plain, shifted = small_learner(), small_learner(pixel_scale=510.0, background=background)
    frames = last_steps().observation // 4
    expected = GreedyPolicy(plain.network.describe(), plain.init(0)).q_values(frames)
    policy = GreedyPolicy(shifted.network.describe(), shifted.init(0))
    assert policy.q_values(2 * frames + background[..., None]) == pytest.approx(expected)
