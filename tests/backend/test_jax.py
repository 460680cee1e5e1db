"""The command on JAX. Tests marked `each_backend` cover its mathematics."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import TRAIN, assert_same_run, metrics_of, tiny_flags

RUN, UNBROKEN = Path("run"), Path("unbroken")
BLOCKS = {
    "FixedReplayRunner.training_steps": 80,
    "FixedReplayQuantileAgent.target_update_period": 120,
    "FixedReplayRunner.evaluation_steps": 2,
}
# A None in sys.modules makes a package as good as absent.
WITH_ONLY_JAX = [
    sys.executable,
    "-c",
    "import sys; sys.modules.update(tensorflow=None, dopamine=None); from batch_rl import cli; "
    "sys.exit(cli.main(['train', *sys.argv[1:]]))",
]


def on_jax(*command):
    environment = os.environ | {"KERAS_BACKEND": "jax"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result


def until(iteration):
    return BLOCKS | {"FixedReplayRunner.num_iterations": iteration}


@pytest.mark.slow
def test_a_run_moves_between_back_ends_with_the_same_batches(train):
    train(*tiny_flags(UNBROKEN, until(3)))
    train(*tiny_flags(RUN, until(1)))
    result = on_jax(*TRAIN, *tiny_flags(RUN, until(2)))
    assert "JAX in float32 on CPU" in result.stdout
    assert all(line.startswith("Iteration") for line in result.stderr.splitlines())
    assert (RUN / "logs/log_1").exists()
    train(*tiny_flags(RUN, until(3)))

    for actual, expected in zip(metrics_of(RUN), metrics_of(UNBROKEN), strict=True):
        assert list(actual) == list(expected)
        for key in ("updates", "td_loss", "minq_loss", "dataset_q"):
            assert actual[key] == pytest.approx(expected[key], rel=1e-4)
    starts = json.loads((RUN / "run.json").read_text())["starts"]
    assert [start["device"].split()[0] for start in starts] == ["TensorFlow", "JAX", "TensorFlow"]


@pytest.mark.slow
def test_jax_resumes_exactly_and_needs_neither_tensorflow_nor_dopamine():
    on_jax(*WITH_ONLY_JAX, *tiny_flags(UNBROKEN, until(2)))
    on_jax(*WITH_ONLY_JAX, *tiny_flags(RUN, until(1)))
    result = on_jax(*WITH_ONLY_JAX, *tiny_flags(RUN, until(2)))
    assert "logs is not written" in result.stderr
    assert_same_run(RUN, UNBROKEN)
