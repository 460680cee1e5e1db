"""What only the TensorFlow back end does."""

import numpy as np
import pytest
from helpers import PONG, dataset_of, rows_of

from batch_rl import backend
from batch_rl.backend import ops

DIVISOR = 16.0


def states_of(kind, rng):
    pong = dataset_of(rows_of(PONG, 0.1)).sample(8, seed=0, update=0).observation
    if kind == "noise":  # Too dense to skip any of it.
        return rng.integers(256, size=pong.shape, dtype=np.uint8)
    if kind == "constant":
        return np.repeat(pong[:1], len(pong), axis=0)
    for row, column in [(0, 0), (0, 83), (83, 0), (83, 83), (40, 0), (83, 41)]:
        pong[rng.integers(len(pong)), row, column] = rng.integers(256, size=4)
    return pong


@pytest.mark.parametrize("padding", ["same", "valid"])
def test_skipping_the_background_changes_neither_outputs_nor_gradients(padding):
    rng, margin = np.random.default_rng(0), 2 if padding == "same" else 0
    kernel = rng.normal(size=(8, 8, 4, 3)).astype(np.float32)
    background = rng.uniform(0, 255, (84, 84, 4)).astype(np.float32)
    upstream = rng.normal(size=(8, 20 + margin // 2, 20 + margin // 2, 3)).astype(np.float32)

    def outputs_and_gradient(states, kernel):
        def loss(kernel):
            outputs = backend.conv(backend.scale(states, background, DIVISOR), kernel, 4, padding)
            return ops.sum(outputs * upstream), outputs

        (_, outputs), gradient = backend.value_and_grad(loss, kernel)
        return outputs, gradient

    program = backend.select_device(None).compile(outputs_and_gradient)
    for kind in ("pong", "noise", "constant"):
        states = states_of(kind, rng)
        inputs = np.pad((states - background) / DIVISOR, [(0, 0), *[(margin, margin)] * 2, (0, 0)])
        windows = np.lib.stride_tricks.sliding_window_view(inputs.astype(float), (8, 8), (1, 2))
        windows = windows[:, ::4, ::4]
        outputs, gradient = program(states, kernel)
        np.testing.assert_allclose(
            outputs, np.einsum("byxcij,ijcf->byxf", windows, kernel), atol=1e-3
        )
        np.testing.assert_allclose(
            gradient, np.einsum("byxcij,byxf->ijcf", windows, upstream), atol=5e-3
        )
    graph = program.get_concrete_function(states, kernel).graph.as_graph_def()
    assert "UnsortedSegmentSum" in str(graph)  # Or the plain convolution was all that was tested.


def test_compiling_for_several_batch_sizes_in_a_row_gives_no_warning(caplog):
    """As an evaluation does when its last episodes end one after another."""
    program = backend.compile(lambda rows: rows + 1)
    for size in (12, 8, 6, 4, 3, 2, 1):
        program(np.zeros(size, np.float32))
    assert program.experimental_get_tracing_count() == 7
    assert caplog.messages == []
