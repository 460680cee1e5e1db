"""The command on JAX. Tests marked `each_backend` cover its mathematics."""

import json
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import TRAIN, assert_same_run, metrics_of, tiny_flags

from batch_rl.backend import _jax, _jax_cpu, _jax_gpu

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
    assert "logs/ is not written" in result.stderr
    assert_same_run(RUN, UNBROKEN)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ours", "shape", "window", "stride", "padding"),
    [
        (_jax_cpu.conv, (10, 10, 4), (3, 3), 1, "VALID"),
        (_jax_cpu.conv, (2, 7, 5), (2, 3), 1, "VALID"),
        (_jax_cpu.conv, (21, 21, 2), (4, 4), 2, "SAME"),
        (_jax_cpu.conv, (39, 22, 1), (8, 5), 4, "VALID"),
        (_jax_gpu.conv_as_product, (84, 84, 4), (8, 8), 4, "SAME"),
        (_jax_gpu.conv_as_product, (21, 21, 2), (4, 4), 2, "SAME"),
        (_jax_gpu.conv_as_product, (11, 11, 2), (3, 3), 1, "SAME"),
        (_jax_gpu.conv_as_product, (12, 7, 3), (3, 3), 2, "SAME"),
        (_jax_gpu.conv_as_product, (39, 22, 1), (8, 5), 4, "VALID"),
    ],
)
def test_a_convolution_and_its_gradient_are_jaxs_own(ours, shape, window, stride, padding):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(3, *shape)).astype(np.float32)
    kernel = rng.normal(size=(*window, shape[-1], 6)).astype(np.float32)

    def theirs(inputs, kernel, stride, padding):
        layout = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(
            inputs, kernel, (stride, stride), padding, dimension_numbers=layout
        )

    def results(conv):
        outputs, backward = jax.vjp(lambda *both: conv(*both, stride, padding), inputs, kernel)
        return outputs, *backward(
            np.sin(np.arange(outputs.size, dtype="f4")).reshape(outputs.shape)
        )

    for actual, expected in zip(results(ours), results(theirs), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_xla_flags_outrank_our_options_for_a_gpu(monkeypatch):
    options = _jax._compiler_options(is_gpu=True)
    assert options == {"xla_gpu_graph_min_graph_size": 2}
    assert jax.jit(lambda: 3, compiler_options=options)() == 3  # A CPU parses them too.
    monkeypatch.setenv("XLA_FLAGS", "--xla_gpu_graph_min_graph_size=5")
    assert not _jax._compiler_options(is_gpu=True)


def test_convolutions_on_a_cpu_are_not_handed_to_ynnpack():
    def convolve(inputs, kernel):
        return _jax_cpu.conv(inputs, kernel, 2, "SAME")

    def is_handed_over(compile):
        arrays = np.ones((32, 21, 21, 32), "f4"), np.ones((4, 4, 32, 64), "f4")
        return "__ynn_fusion" in compile(convolve).lower(*arrays).compile().as_text()

    if not is_handed_over(jax.jit):
        pytest.skip("This JAX does not use YNNPACK for convolutions.")
    assert not is_handed_over(_jax.compile)
    assert not is_handed_over(_jax.select_device(None).compile)


def test_an_option_that_this_jax_does_not_know_is_left_out(monkeypatch):
    monkeypatch.setattr(_jax_cpu, "_OPTIONS", {"xla_cpu_of_another_version": "1"})
    assert _jax_cpu.compiler_options.__wrapped__() == {}
