"""Runs that the release 3a9ef30 began go on to the numbers that it reached itself.

The README beside the samples says what each covers.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import PONG, ROOT

import batch_rl
from batch_rl.data import ReplayReader

SAMPLES = ROOT / "tests/samples/formats/runs_3a9ef30"
COMMANDS = json.loads((SAMPLES / "commands.json").read_text())
ONLINE = [name for name, command in COMMANDS.items() if command.startswith("record")]
SPEEDS = {"updates_per_second", "steps_per_second"}
# Processors add float32 in different orders, which moves these short runs by about 1e-6 of a
# value. Another batch, target or optimizer state moves them by far more than 1e-4.
CLOSE = {"rtol": 1e-4, "atol": 1e-5}


@pytest.fixture(autouse=True)
def inputs(tmp_path):
    """Puts the gin files and the data in the working folder, where the commands expect them."""
    shutil.copytree(SAMPLES / "inputs", tmp_path, dirs_exist_ok=True)
    (tmp_path / "pong").symlink_to(PONG)


def metrics_of(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def assert_same_metrics(actual, released):
    assert len(actual) == len(released)
    for line, released_line in zip(actual, released, strict=True):
        for key in released_line.keys() - SPEEDS:
            where = f"{key} in iteration {released_line['iteration']}"
            np.testing.assert_allclose(line[key], released_line[key], **CLOSE, err_msg=where)


def assert_same_weights(folder, finished):
    newest = max(folder.glob("checkpoints/ckpt_*.npz"))
    with np.load(newest) as actual, np.load(finished / "weights.npz") as released:
        for name in released:
            np.testing.assert_allclose(actual[name], released[name], **CLOSE, err_msg=name)


def assert_same_answers(folder, finished):
    """Asks the policy about the two random states that the released one was asked about."""
    policy = batch_rl.load_policy(folder)
    shape, rng = (2, *policy.observation_shape), np.random.RandomState(0)
    is_pixels = len(shape) == 4
    states = rng.randint(0, 256, shape, np.uint8) if is_pixels else rng.uniform(-1, 1, shape)
    if finished.name == "online_pqn_lstm":
        actions, memory = policy.step(states)
        answers = {"actions": actions, "memory": memory}
    elif finished.name == "continuous":
        actions = policy.act(states)
        answers = {"actions": actions, "q_values": policy.q_values(states, actions)}
    else:
        answers = {"actions": policy.act(states), "q_values": policy.q_values(states)}
    for name, released in json.loads((finished / "answers.json").read_text()).items():
        np.testing.assert_allclose(answers[name], released, **CLOSE, err_msg=name)


def assert_same_recording(folder, finished):
    actual, released = (list(ReplayReader(f).episodes(fragments=True)) for f in (folder, finished))
    assert len(actual) == len(released) > 0
    for episode, expected in zip(actual, released, strict=True):
        assert episode.game_over == expected.game_over
        for name in ("actions", "rewards", "frames", "probabilities"):
            np.testing.assert_allclose(
                getattr(episode, name), getattr(expected, name), **CLOSE, err_msg=name
            )


def folders_by_seed(name):
    """Pairs each folder of the test's run with what the release left in it."""
    seeds = ["seed_1", "seed_10"] if name == "seeds" else ["."]
    return [(Path(name, seed), SAMPLES / "finished" / name / seed) for seed in seeds]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_stopped_run_ends_as_it_did_in_the_release(succeed, name):
    shutil.copytree(SAMPLES / "stopped" / name, name)
    succeed(*COMMANDS[name].split(), f"--base_dir={name}")

    for folder, finished in folders_by_seed(name):
        # A line that was trained again would have another speed.
        assert metrics_of(folder)[0] == metrics_of(finished)[0]
        assert_same_metrics(metrics_of(folder), metrics_of(finished))
        assert_same_weights(folder, finished)
        assert_same_answers(folder, finished)
        if name in ONLINE:
            assert_same_recording(folder, finished)


@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "own_code"])
def test_a_new_run_begins_as_it_did_in_the_release(succeed, name):
    """This holds the initial weights, which a resumed run never draws."""
    succeed(*COMMANDS[name].split(), f"--base_dir={name}")

    # After its stop, the released online run played new episodes.
    lines = slice(1) if name in ONLINE else slice(None)
    for folder, finished in folders_by_seed(name):
        assert_same_metrics(metrics_of(folder)[lines], metrics_of(finished)[lines])


@pytest.mark.parametrize("name", ["vectors", "online_pqn", "continuous"])
def test_a_released_operative_config_resumes_its_run(succeed, name):
    shutil.copytree(SAMPLES / "stopped" / name, name)
    shutil.copy(f"{name}/operative_config.gin", f"{name}.gin")  # In place of the command's file.
    succeed(*COMMANDS[name].split(), f"--base_dir={name}")

    assert_same_metrics(metrics_of(Path(name)), metrics_of(SAMPLES / "finished" / name))


def test_an_export_serves_as_the_released_one_does(succeed):
    import tensorflow as tf

    shutil.copytree(SAMPLES / "stopped/vectors", "stopped/vectors")
    succeed("export", "--base_dir=stopped/vectors", "--output_dir=export", "--formats=saved_model")

    folders = Path("export"), SAMPLES / "export"
    facts, released_facts = (json.loads((f / "policy.json").read_text()) for f in folders)
    assert {key: facts[key] for key in released_facts} == released_facts

    states = tf.constant(np.random.RandomState(0).uniform(-1, 1, (5, 4)), tf.float32)
    model, released_model = (tf.saved_model.load(str(f / "saved_model")) for f in folders)
    served = model.signatures["serving_default"](states=states)
    released = released_model.signatures["serving_default"](states=states)
    for name in ("q_values", "actions"):
        assert served[name].dtype == released[name].dtype
        np.testing.assert_allclose(served[name], released[name], **CLOSE, err_msg=name)
