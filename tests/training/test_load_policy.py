"""Stored networks, ours and the original's: as policies, and as the start of a new run."""

import json
import os
import shutil
from pathlib import Path

import gin
import numpy as np
import pytest
import tensorflow as tf
from helpers import (
    FORMATS,
    RECORDED,
    ROOT,
    newest_checkpoint,
    overriding,
    recorded_weights,
    states_at,
    tiny_flags,
)

from batch_rl import BatchRLError, load_policy

OURS = ROOT / "tests/samples/formats/run_v1"
# As Dopamine 3.0.1 names them on TensorFlow 1.15.
LAYERS = ["Conv", "Conv_1", "Conv_2", "fully_connected", "fully_connected_1"]


def save_as_original(agent, number=0, scopes=("Online",), roles=("kernel", "bias")):
    """The weights that the recorded updates began with. Gives a state and its Q-values."""
    recorded = json.loads((RECORDED / f"updates_{agent}.json").read_text())
    variables = {}
    for scope in scopes:
        names = [f"{scope}/{layer}/{role}" for layer in LAYERS for role in roles]
        variables |= recorded_weights(recorded["online_seed"], names, recorded["weight_shapes"])
    Path("old/checkpoints").mkdir(parents=True, exist_ok=True)
    tf.raw_ops.SaveV2(
        prefix=f"old/checkpoints/tf_ckpt-{number}",
        tensor_names=list(variables),
        shape_and_slices=[""] * len(variables),
        tensors=list(map(tf.constant, variables.values())),
    )
    first = recorded["updates"][0]
    return states_at(first["rows"][:1]), np.array([first["q_values_first_row"]])


def test_the_originals_checkpoint_gives_the_originals_values(original):
    expected = json.loads((original / "expected.json").read_text())
    (original / "checkpoints/ckpt.3").write_bytes(b"cos\nmkdir\n(Vunpickled\ntR.")
    gin.parse_config("FixedReplayQuantileAgent.num_atoms = 7")
    policy, states = load_policy(original), states_at(expected["rows"])
    np.testing.assert_allclose(policy.q_values(states), expected["q_values"], rtol=2e-5)
    np.testing.assert_array_equal(policy.act(states), np.argmax(expected["q_values"], axis=1))
    assert not Path("unpickled").exists()
    assert load_policy(original / "checkpoints/tf_ckpt-3", num_atoms=300).num_actions == 4
    with pytest.raises(BatchRLError, match="variables of agent='quantile'"):
        load_policy(original, agent="c51")


@pytest.mark.parametrize(
    ("recorded", "names", "keywords", "scale"),
    [
        ("dqn", {}, {"agent": "dqn"}, 1),
        ("dqn", {"roles": ("weights", "biases")}, {"agent": "multi_head_dqn", "num_heads": 1}, 1),
        ("dqn", {"scopes": ("Online/subnet_0", "Online/subnet_1")}, {}, 1),
        ("c51", {}, {"agent": "c51"}, 1),
        ("c51", {}, {"agent": "c51", "vmax": 20}, 2),
    ],
)
def test_the_other_agents(recorded, names, keywords, scale):
    states, expected = save_as_original(recorded, **names)
    q_values = load_policy("old", **keywords).q_values(states)
    np.testing.assert_allclose(q_values, scale * expected, atol=2e-5)


def test_the_newest_is_taken_unless_sentinels_say_that_it_is_unfinished():
    save_as_original("c51", 9)
    save_as_original("dqn", 10)
    assert load_policy("old", agent="dqn").num_actions == 6
    Path("old/checkpoints/sentinel_checkpoint_complete.9").touch()
    assert load_policy("old", agent="c51").num_actions == 6


def test_what_is_wrong_with_an_original_checkpoint_is_named():
    save_as_original("c51")
    for keywords, expected in [
        ({}, "Pass agent='dqn', 'c51'"),
        ({"agent": "rem"}, "one of .*multi_head_dqn"),
        ({"agent": "dqn"}, "306 outputs"),
        ({"agent": "c51", "num_atoms": 50}, "306 outputs.*num_atoms="),
        ({"agent": "c51", "num_atoms": 0}, "num_atoms must be"),
        ({"agent": "c51", "vmin": 11}, "vmin must be less"),
    ]:
        with pytest.raises(BatchRLError, match=expected):
            load_policy("old", **keywords)
    for suffix in ("data-00000-of-00001", "index"):
        os.truncate(f"old/checkpoints/tf_ckpt-0.{suffix}", 100)
        with pytest.raises(BatchRLError, match=r"tf_ckpt-0\.index is damaged"):
            load_policy("old", agent="c51")


def test_a_folder_that_is_no_run():
    Path("all/seed_4/checkpoints").mkdir(parents=True)
    for folder, expected in [("none", "not exist"), (".", "no checkpoint"), ("all", "all/seed_4")]:
        with pytest.raises(BatchRLError, match=expected):
            load_policy(folder)


def test_any_number_of_states_but_only_states():
    policy, states = load_policy(newest_checkpoint(OURS)), states_at(range(100, 358))
    q_values = policy.q_values(states)
    np.testing.assert_allclose(q_values[-2:], policy.q_values(states[-2:]), rtol=1e-5)
    assert (q_values.shape, policy.q_values(states[:0]).shape) == ((258, 6), (0, 6))
    for wrong in (states[0], states[:1] / 255, states[:1].transpose(0, 3, 1, 2)):
        with pytest.raises(BatchRLError, match=r"uint8 of shape \(n, 84, 84, 4\)"):
            policy.act(wrong)


STILL = {"tf.train.AdamOptimizer.learning_rate": 1e-30, "FixedReplayRunner.num_iterations": 1}


@pytest.mark.slow
def test_a_run_starts_from_ours_and_resumes_without_it(train, refusal):
    settings = {"FixedReplayQuantileAgent.subtract_background": True}
    train(*tiny_flags("first", settings), "--seed=5")
    flag = "--init_checkpoint_dir=first"
    assert "subtract_background = True" in refusal(*tiny_flags("second"), flag)
    wider = settings | {"ConvTorso.num_features": 5}
    assert "dense/kernel is (242, 4), not (242, 5)" in refusal(*tiny_flags("second", wider), flag)
    assert "had no --init_checkpoint_dir" in refusal(
        *tiny_flags("first", settings), "--seed=5", flag
    )

    less_data = settings | STILL | {"WrappedFixedReplayBuffer.data_fraction": 0.01}
    assert (
        "first/checkpoints/ckpt_0000000010.npz" in train(*tiny_flags("second", less_data), flag).out
    )
    states = states_at([500, 900])
    expected = load_policy("first").q_values(states)
    as_seed = tiny_flags("both", less_data)
    shutil.copytree("second", "both/seed_0")
    assert "began with --init_checkpoint_dir=" in refusal(*as_seed, "--seeds=0,1")
    assert "other does not exist" in refusal(*as_seed, "--seeds=0", "--init_checkpoint_dir=other")
    shutil.rmtree("first")
    train(*tiny_flags("second", less_data | {"FixedReplayRunner.num_iterations": 2}), flag)
    np.testing.assert_allclose(load_policy("second").q_values(states), expected, rtol=1e-6)
    assert "first" in json.loads(Path("second/run.json").read_text())["initial_weights"]["path"]


def test_a_run_starts_from_the_originals(train, original):
    paper = {
        "ConvTorso.filters": (32, 64, 64),
        "ConvTorso.num_features": 512,
        "FixedReplayQuantileAgent.num_atoms": 200,
        "FixedReplayQuantileAgent.target_update_period": 8000,
    }
    train(*tiny_flags("run", STILL | paper), f"--init_checkpoint_dir={original}")
    expected = json.loads((original / "expected.json").read_text())
    q_values = load_policy("run").q_values(states_at(expected["rows"]))
    np.testing.assert_allclose(q_values, expected["q_values"], rtol=2e-5)
    with np.load(newest_checkpoint(Path("run"))) as state:
        np.testing.assert_array_equal(state["target/head/kernel"], state["online/head/kernel"])


def test_stored_checkpoints_of_every_kind_of_network_open():
    folder = OURS.with_name("checkpoints_v1")
    expected = json.loads((folder / "q_values_of_white.json").read_text())
    assert len(expected) == 6
    for name, q_values in expected.items():
        found = load_policy(folder / f"{name}.npz").q_values(np.full((1, 4, 4, 4), 255, np.uint8))
        assert found[0] == pytest.approx(q_values, rel=1e-4, abs=1e-6)


def test_a_resumed_run_tells_seed_1_from_seed_10(train, refusal):
    train(*tiny_flags("source"), "--seeds=1,10")
    resume = [*tiny_flags("run"), "--init_checkpoint_dir=source/seed_10"]
    train(*resume)
    assert "has finished" in train(*resume).out
    shutil.copytree("source/seed_10", "moved")
    assert "has finished" in train(*overriding(resume, "--init_checkpoint_dir=moved")).out
    assert "began with" in refusal(*overriding(resume, "--init_checkpoint_dir=source/seed_1"))


@pytest.mark.parametrize("name", sorted(p.stem for p in FORMATS.glob("checkpoints_v2/*.npz")))
def test_a_checkpoint_of_version_2_gives_its_recorded_answers(name):
    game = "Breakout" if name == "multi_game" else None
    policy = load_policy(FORMATS / f"checkpoints_v2/{name}.npz", game=game)
    expected = json.loads((FORMATS / "checkpoints_v2/answers_for_ones.json").read_text())[name]
    ones = np.ones((1, *policy.observation_shape), np.uint8)
    if name == "continuous_bc":
        answer = policy.act(ones)
    else:
        answer = policy.step(ones)[1] if policy.memory_size else policy.q_values(ones)
    np.testing.assert_allclose(answer, expected, rtol=1e-4, atol=1e-7)
