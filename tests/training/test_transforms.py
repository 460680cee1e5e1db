"""Transforms of the batch, the network at a penalty's own states, and the gradient's norm."""

import dataclasses
import itertools
import json
from pathlib import Path

import gin
import numpy as np
import pytest
from helpers import (
    NO_NOISE,
    ROOT,
    assert_same_run,
    continuous_flags,
    small_learner,
    tiny_flags,
    write_hdf5,
)

from batch_rl import BatchRLError
from batch_rl.backend import ops
from batch_rl.data.observations import ObservationSpec
from batch_rl.extensions import Batch, Penalty, RandomShift, Transform
from batch_rl.fixed_replay import FixedReplayDQNAgent
from batch_rl.learning.arrays import select
from batch_rl.learning.data_spec import DataSpec
from batch_rl.learning.transforms import Transformed

RUN, RNG = Path("run"), np.random.default_rng(0)


def batch_of(images):
    ones = np.ones(len(images), np.float32)
    return Batch(images, np.zeros(len(images), np.int32), ones, ones / 2, images[::-1])


def block_of(batch):
    return Batch(*(ops.convert_to_tensor(field[None].copy()) for field in batch))


def tensors(state):
    return {name: ops.convert_to_tensor(array) for name, array in state.items()}


@pytest.mark.each_backend
def test_a_random_shift_is_each_crop_of_the_padded_image_equally_often():
    image, count = RNG.random((6, 7, 3), np.float32), 5000
    padded = np.pad(image, ((2, 2), (2, 2), (0, 0)), "edge")
    places = itertools.product(range(5), repeat=2)
    crops = {padded[y : y + 6, x : x + 7].tobytes(): i for i, (y, x) in enumerate(places)}
    noise = 1 - RNG.random((count, 4), np.float32)
    noise[:2] = [[1.0], [2.0**-24]]
    shifted = RandomShift(pad=2)(batch_of(np.stack([image] * count)), noise)
    now, ahead = (
        np.array([crops[each.tobytes()] for each in np.asarray(images)])
        for images in (shifted.observation, shifted.next_observation)
    )
    for found in (now, ahead):
        assert np.bincount(found) / count == pytest.approx([1 / 25] * 25, abs=0.01)
    assert np.mean(now == ahead) == pytest.approx(1 / 25, abs=0.01)


def test_a_subtracted_background_stays_in_place():
    background = RNG.integers(200, size=(8, 8, 4)).astype(np.uint8)
    images = background[None].copy()
    images[0, 4, 4] += 50
    learner = Transformed(small_learner(), (RandomShift(pad=1),))
    state = {"background": background.astype(np.float32)}
    moved = learner.apply(state, batch_of(images), np.ones(4, np.float32)).observation
    assert np.argwhere(np.asarray(moved)[0, :, :, 0] != background[:, :, 0]).tolist() == [[3, 3]]


@dataclasses.dataclass(frozen=True)
class Mirror(Transform):
    def __call__(self, batch, noise):
        now, ahead = (ops.flip(x, 2) for x in (batch.observation, batch.next_observation))
        return batch._replace(observation=now, next_observation=ahead)


def test_the_online_and_the_target_network_both_see_the_transformed_batch():
    plain, images = small_learner(), RNG.integers(256, size=(4, 8, 8, 4), dtype=np.uint8)
    state = tensors(plain.init(0))
    _, found = Transformed(plain, (Mirror(),)).update(state, block_of(batch_of(images)), NO_NOISE)
    _, mirrored = plain.update(state, block_of(batch_of(images[:, :, ::-1])), NO_NOISE)
    _, unchanged = plain.update(state, block_of(batch_of(images)), NO_NOISE)
    np.testing.assert_allclose(found, mirrored, rtol=1e-5)
    assert not np.allclose(found, unchanged, rtol=1e-5)


def test_the_gradients_norm_is_that_of_adams_first_mean():
    learner, images = small_learner(), RNG.integers(256, size=(4, 8, 8, 4), dtype=np.uint8)
    state, sums = learner.update(tensors(learner.init(0)), block_of(batch_of(images)), NO_NOISE)
    gradient = np.concatenate([np.ravel(x) for x in select("optimizer/mean", state).values()]) / 0.1
    found = float(sums[learner.metric_names.index("gradient_norm")])
    assert found == pytest.approx(np.linalg.norm(gradient), rel=1e-4)


def test_a_penalty_runs_either_network_on_states_of_its_own():
    images, own = RNG.integers(256, size=(2, 4, 8, 8, 4), dtype=np.uint8)

    @dataclasses.dataclass(frozen=True)
    class Gap(Penalty):
        def loss(self, context):
            return ops.sum(context.online_at(own).q_values - context.target_at(own).q_values)

    learner = dataclasses.replace(small_learner(), penalties=(Gap(),))
    state = learner.init(0)
    state["online/head/bias"] = state["online/head/bias"] + 1
    _, sums = learner.update(tensors(state), block_of(batch_of(images)), NO_NOISE)
    assert float(sums[learner.metric_names.index("gap_loss")]) == pytest.approx(4 * 3, rel=1e-4)


def test_a_penalty_may_rely_on_the_floats_that_a_transform_gives(train):
    @gin.configurable(module="dimming")
    @dataclasses.dataclass(frozen=True)
    class Dimmed(Penalty):
        def loss(self, context):
            return ops.mean(context.online_at(0.5 * context.batch.observation).q_values)

    parts = "transforms=[@RandomShift()]", "penalties=[@dimming.Dimmed()]"
    flags = bound(*(f"FixedReplayQuantileAgent.{part}" for part in parts))
    assert "dimmed_loss" in train(*tiny_flags(RUN), *flags).out


def test_vectors_cannot_be_shifted():
    agent = FixedReplayDQNAgent(transforms=[RandomShift()])
    spec = ObservationSpec.of_frames((5,))
    with pytest.raises(BatchRLError, match="RandomShift needs images"):
        agent.for_observations(spec).learner_for(DataSpec(spec, 2))


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ("batch.observation", "Faulty must return a Batch"),
        ("batch._replace(reward=batch.reward[:, None])", "reward from Faulty has shape (4, 1)"),
        ("batch._replace(reward=batch.reward + np.random.rand())", "random numbers of its own"),
    ],
)
def test_a_faulty_transform_is_refused(refusal, result, expected):
    scope = {"np": np, "Transform": Transform, "__name__": "notebook"}
    exec(f"class Faulty(Transform):\n def __call__(self, batch, noise): return {result}", scope)
    with gin.config.interactive_mode():
        gin.configurable(module="notebook")(dataclasses.dataclass(frozen=True)(scope["Faulty"]))
    binding = "--gin_bindings=FixedReplayQuantileAgent.transforms=[@notebook.Faulty()]"
    assert expected in refusal(*tiny_flags(RUN), binding)


def bound(*statements):
    return [f"--gin_bindings={statement}" for statement in statements]


@pytest.mark.slow
@pytest.mark.each_backend
def test_the_shipped_transform_and_sampler_are_recorded_and_resume_exactly(train, refusal):
    both = bound(
        "FixedReplayQuantileAgent.transforms = [@RandomShift()]",
        "WrappedFixedReplayBuffer.sampler = @ReturnWeighted()",
    )
    train(*tiny_flags("unbroken"), *both)
    train(*tiny_flags(RUN, {"FixedReplayRunner.num_iterations": 1}), *both)
    assert "pad was 4" in refusal(*tiny_flags(RUN, {"RandomShift.pad": 2}), *both)
    assert "sampler was" in refusal(*tiny_flags(RUN), both[0])
    train(*tiny_flags(RUN, config=RUN / "operative_config.gin"))
    assert_same_run(RUN, Path("unbroken"))


@pytest.mark.slow
@pytest.mark.each_backend
def test_the_examples_train_with_continuous_actions_and_are_part_of_the_run(succeed, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    data = write_hdf5(
        "a.hdf5",
        observations=RNG.normal(size=(50, 3)),
        actions=RNG.uniform(-1, 1, (50, 1)),
        rewards=np.arange(50) % 5 // 4,
        terminals=np.arange(50) % 5 == 4,
    )
    noisy = bound("import state_noise", "ContinuousCQLAgent.transforms = [@StateNoise()]")
    drawn = bound("import rewarded", "TransitionDataset.sampler = @Rewarded()")
    losses = set()
    for name, flags in {"noisy": noisy, "drawn": drawn, "both": noisy + drawn}.items():
        gin.clear_config()
        succeed(*continuous_flags(name, data, {"ContinuousRunner.evaluation_steps": 0}), *flags)
        losses.add(json.loads(Path(name, "metrics.jsonl").read_text().splitlines()[0])["td_loss"])
    assert len(losses) == 3
    assert {path.name for path in Path("both/code").iterdir()} == {"rewarded.py", "state_noise.py"}
