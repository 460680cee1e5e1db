"""Importance sampling, on problems whose value is known."""

import numpy as np
import pytest
from helpers import online_flags

import batch_rl
from batch_rl.analysis.diagnosis import importance
from batch_rl.analysis.diagnosis.importance import Played


def test_the_estimates_by_hand():
    found = importance.estimates(np.log([2.0, 0.5, 0.5]), np.array([1.0, 4.0, 10.0]))
    assert found == pytest.approx(
        {"ordinary": 3, "weighted": 3, "effective_sample_size": 2, "mean_weight": 1}
    )
    found = importance.estimates(np.array([np.log(4), -np.inf]), np.array([3.0, 100.0]))
    assert found == pytest.approx(
        {"ordinary": 6, "weighted": 3, "effective_sample_size": 1, "mean_weight": 2}
    )


def test_weights_beyond_a_float_still_give_the_weighted_estimate():
    for offset, ordinary in ((-5000, 0), (5000, None)):
        found = importance.estimates(offset + np.log([1.0, 3.0]), np.array([0.0, 8.0]))
        assert found["weighted"] == pytest.approx(6) and found["ordinary"] == ordinary
    assert importance.estimates(np.full(2, -np.inf), np.ones(2))["weighted"] is None


def test_an_episode_that_was_cut_short_is_left_out():
    episodes = [Played(slice(0, 3), False), Played(slice(3, 4), True), Played(slice(4, 6), False)]
    logs, rewards = np.zeros(6), np.array([1, 1, 1, 5, 99, 99])
    found = importance.measure(
        episodes, rewards, logs, lambda rows: logs[rows], gamma=0.5, most_steps=99
    )
    assert found["episodes"] == 2 and found["weighted"] == pytest.approx((1.75 + 5) / 2)


@pytest.mark.slow
def test_random_play_gives_a_policys_true_value(record, as_json, succeed):
    """Counter pays 10 t at step t, and ends at action 2 or after two steps."""
    record(*online_flags("online", epsilon_eval=0.3, gamma=0.9))
    flags = "--policy=random", "--steps=20000", "--max_steps_per_episode=2", "--output_dir=data"
    as_json("collect", "--game=Counter-v0", *flags)
    diagnose = "diagnose", "--base_dir=online", "--fqe_updates=0"
    facts = as_json(*diagnose, "--held_out_dir=data")

    starts = np.stack([np.linspace(1, 2**23, 500), np.zeros(500), -np.ones(500)], axis=1)
    stops = 0.1 + 0.7 * np.mean(batch_rl.load_policy("online").act(starts) == 2)
    truth, weighed = 10 + (1 - stops) * 0.9 * 20, facts["importance_sampling"]
    assert abs(truth - (10 + 2 / 3 * 0.9 * 20)) > 3  # Random play's own return.
    first_steps = as_json(*diagnose, "--replay_dir=data")["first_steps"]
    assert first_steps["observed_return"] is None  # The episodes that ended would say 10.
    assert [weighed["ordinary"], weighed["weighted"]] == pytest.approx([truth] * 2, rel=0.04)
    assert 0.2 < weighed["effective_sample_size"] / weighed["episodes"] < 0.6

    as_json("collect", "--policy=online", "--epsilon=0", "--steps=900", "--output_dir=greedy")
    record(*online_flags("other", epsilon_eval=0.9))
    said = succeed("diagnose", "--base_dir=other", "--held_out_dir=greedy", "--fqe_updates=0").out
    assert "trust neither estimate" in said
