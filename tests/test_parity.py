"""Against six consecutive updates of the authors' TensorFlow 1 code."""

import json
import math

import numpy as np
import pytest
from helpers import PONG, RECORDED, dataset_of, rows_of

from batch_rl import backend
from batch_rl.fixed_replay import FixedReplayQuantileAgent
from batch_rl.learning.arrays import nest, select
from batch_rl.learning.policies import GreedyPolicy
from batch_rl.settings import gin_files

TOLERANCE = 2e-5


def recorded_weights(seed, names, shapes):
    rng = np.random.RandomState(seed)
    weights = {}
    for name, shape in zip(names, shapes, strict=True):
        limit = math.sqrt(6 / math.prod(shape[:-1])) if len(shape) > 1 else 0.1
        weights[name] = rng.uniform(-limit, limit, shape).astype(np.float32)
    return weights


@pytest.mark.parametrize("file", ["updates_quantile_minq4.json", "updates_quantile_minq0.json"])
def test_the_shipped_config_updates_as_the_original_did(file):
    recorded = json.loads((RECORDED / file).read_text())
    gin_files.bind(gin_files.read_files(["configs/quantile_pong.gin"]))
    agent = FixedReplayQuantileAgent(minq_weight=recorded["minq_weight"])
    rows = rows_of(PONG, only_shard=recorded["shard"])
    start_rows = np.flatnonzero(rows.parts[0].can_start).tolist()
    dataset = dataset_of(rows, agent.gamma)
    learner = agent._learner((84, 84, 4), num_actions=6, background=None)

    state = learner.init(seed=0)
    ours, shapes = select("online", state), recorded["weight_shapes"]
    assert [list(weight.shape) for weight in ours.values()] == shapes
    for network in ("online", "target"):
        state |= nest(network, recorded_weights(recorded[f"{network}_seed"], ours, shapes))

    update = backend.compile(learner.update)
    assert len(recorded["updates"]) == 6
    for expected in recorded["updates"]:
        batch = dataset.gather(np.array([start_rows.index(row) for row in expected["rows"]]))
        q_values = GreedyPolicy(learner.network.describe(), state).q_values(batch.observation)
        state, metrics = update(state, batch)

        assert float(metrics["td_loss"]) == pytest.approx(expected["td_loss"], rel=TOLERANCE)
        assert float(metrics["minq_loss"]) == pytest.approx(expected["minq_loss"], rel=TOLERANCE)
        # Relative to the row's largest: each value is a mean of 200 that nearly cancel.
        largest = np.abs(expected["q_values_first_row"]).max()
        assert q_values[0] == pytest.approx(expected["q_values_first_row"], abs=TOLERANCE * largest)
        chosen = q_values[np.arange(32), batch.action]
        assert float(metrics["dataset_q"]) == pytest.approx(chosen.mean(), abs=1e-6)
