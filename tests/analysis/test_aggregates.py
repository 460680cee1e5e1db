"""Against rliable's definitions, which are these SciPy calls on a matrix of runs by games."""

import numpy as np
import pytest
from scipy import stats

from batch_rl.analysis.reports import aggregates

DEFINITIONS = {
    aggregates.interquartile_mean: lambda x: stats.trim_mean(x, 0.25, axis=None),
    aggregates.median: lambda x: np.median(x.mean(axis=0)),
    aggregates.mean: lambda x: x.mean(),
    aggregates.optimality_gap: lambda x: 1 - np.minimum(x, 1).mean(),
}


def matrix(runs, games, seed=0):
    return np.random.default_rng(seed).lognormal(size=(runs, games)).round(1)  # With ties.


@pytest.mark.parametrize("shape", [(1, 1), (3, 1), (5, 5), (2, 7), (4, 4)])
def test_point_estimates(shape):
    x, y = matrix(*shape), matrix(3, shape[1], seed=1)
    for ours, theirs in DEFINITIONS.items():
        assert ours(list(x.T)) == pytest.approx(theirs(x))
    thresholds = np.array([0.0, x[0, 0], 1.0, 99.0])
    assert aggregates.profile(list(x.T), thresholds) == pytest.approx(
        [(x > t).mean() for t in thresholds]
    )
    wins = stats.mannwhitneyu(x, y, alternative="greater").statistic / (len(x) * len(y))
    assert aggregates.probability_of_improvement(list(x.T), list(y.T)) == pytest.approx(wins.mean())


def test_a_game_with_more_runs_weighs_no_more():
    x = matrix(4, 3)
    more = [np.tile(x[:, 0], 3), x[:, 1], x[:, 2]]
    for ours, theirs in DEFINITIONS.items():
        assert ours(more) == pytest.approx(theirs(x))


def test_the_interval_equals_scipys_bootstrap_within_games():
    x = matrix(6, 4) + 10 * np.arange(4)  # Resampling across games would be far wider.
    expected = stats.bootstrap(
        tuple(x.T),
        lambda *games, axis: stats.trim_mean(np.concatenate(games, axis=axis), 0.25, axis=axis),
        method="percentile",
        random_state=np.random.default_rng(1),
    ).confidence_interval
    _, low, high = aggregates.estimate(aggregates.interquartile_mean, list(x.T))
    assert (low, high) == pytest.approx(expected, abs=0.04 * (expected.high - expected.low))
    assert aggregates.estimate(aggregates.mean, [x[:, 0], x[:1, 1]]).low is None
