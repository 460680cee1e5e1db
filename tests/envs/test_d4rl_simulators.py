"""The simulators of D4RL's names, against its real files and its source."""

import json
import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import EXCERPTS, continuous_flags, metrics_of, needs_excerpts

from batch_rl.analysis.reports import runs
from batch_rl.envs import d4rl, d4rl_recording

FILES = {
    "halfcheetah-medium-v2": "halfcheetah_medium-v2.hdf5",
    "hopper-medium-v2": "hopper_medium-v2.hdf5",
    "hopper-medium-replay-v1": "hopper_medium_replay-v1.hdf5",
    "walker2d-medium-v2": "walker2d_medium-v2.hdf5",
    "antmaze-umaze-v0": "antmaze-umaze-v0.hdf5",
}


def arrays_of(name):
    with h5py.File(EXCERPTS / FILES[name], "r", locking=False) as file:
        return {key: file[key][()] for key in file if isinstance(file[key], h5py.Dataset)}


def step_from(robot, state, action):
    robot.set_state(*np.split(state, [robot.model.nq]))
    return robot.step(action)


@needs_excerpts
@pytest.mark.parametrize("name", list(FILES)[:4])
def test_each_real_step_comes_out_with_its_reward_and_its_game_over(name):
    real, robot = arrays_of(name), d4rl.Task(name).make(1000).unwrapped
    steps = np.arange(len(real["actions"]))
    if "cheetah" not in name:  # The others' files clip velocities, which loses the state.
        steps = steps[np.abs(real["observations"]).max(axis=1) < 10]
    assert len(steps) > 0.7 * len(real["actions"])
    outcomes = [
        step_from(robot, np.append(0, real["observations"][t]), real["actions"][t]) for t in steps
    ]
    observations, rewards, game_overs, _, _ = zip(*outcomes, strict=True)
    np.testing.assert_allclose(observations, real["next_observations"][steps], rtol=0, atol=1e-3)
    assert np.median(np.abs(observations - real["next_observations"][steps]).max(axis=1)) < 5e-6
    np.testing.assert_allclose(rewards, real["rewards"].ravel()[steps], rtol=0, atol=1e-4)
    np.testing.assert_array_equal(game_overs, real["terminals"][steps])


@needs_excerpts
def test_the_real_ants_steps_come_out_at_the_walls_too():
    real, ant = arrays_of("antmaze-umaze-v0"), d4rl.Task("antmaze-umaze-v0").make(700).unwrapped
    errors, at_a_wall = [], []
    for t in np.flatnonzero(~real["timeouts"]):
        observation = step_from(ant, real["observations"][t], real["actions"][t])[0]
        errors.append(np.abs(observation - real["observations"][t + 1]).max())
        at_a_wall.append((np.abs(ant.data.contact.frame[:, 2]) < 0.5).any())  # A level normal.
    assert np.median(errors) < 5e-6 and np.percentile(errors, 95) < 1e-3
    assert sum(at_a_wall) > 10 and np.median(np.compress(at_a_wall, errors)) < 1e-3


@pytest.mark.parametrize(
    ("name", "masses"),
    [
        # Capsules of water, each a cylinder of its length plus its radius.
        ("hopper", np.pi * np.array([1.125, 1.25, 0.864, 1.62])),
        ("walker2d", np.pi * np.array([1.125, 1.25, 0.864, 0.936, 1.25, 0.864, 0.936])),
    ],
)
def test_bodies_weigh_what_they_did_in_mujoco_py(name, masses):
    model = d4rl.Task(f"{name}-medium-v2").make(1).unwrapped.model
    np.testing.assert_allclose(model.body_mass[1:], masses)


def test_halfcheetah_leaves_no_warning_and_no_log():
    """In a process of its own, since MuJoCo gives some warnings only once."""
    code = (
        "from batch_rl.envs import catalog\n"
        "for name in ('halfcheetah-medium-v2', 'HalfCheetah-v5'):\n"
        "    print(round(catalog.find(name).make(1).unwrapped.model.body_mass.sum(), 6))"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.stdout, result.stderr, os.listdir()) == ("14.0\n14.0\n", "", [])


@pytest.mark.parametrize(
    ("name", "goal", "limit"),
    [("umaze", (0, 8), 700), ("medium-play", (20, 20), 1000), ("large-diverse", (32, 24), 1000)],
)
def test_antmaze_has_d4rls_coordinates_start_and_goal(name, goal, limit):
    """Its cells are 4 wide, and count from the start's. A goal lies 0.75 further, on average."""
    task = d4rl.Task(f"antmaze-{name}-v2")
    with task.make(5000) as env:
        ant, starts, offsets = env.unwrapped, [], []
        for seed in range(100):
            starts.append(env.reset(seed=seed)[0])
            offsets.append(ant.goal - goal)
        assert np.mean(offsets, axis=0) == pytest.approx([0.75, 0.75], abs=0.1)
        starts = np.array(starts)
        assert starts.shape == (100, 29)
        assert np.abs(starts[:, :3] - [0, 0, 0.75]).max(axis=0) == pytest.approx(0.1, abs=0.01)
        assert starts[:, 15:].std() == pytest.approx(0.1, abs=0.01)

        for distance, has_arrived in ((0.48, True), (0.52, False)):
            state = np.append(ant.init_qpos, ant.init_qvel)
            state[:2] = ant.goal - [distance, 0]
            observation, reward, game_over, _, _ = step_from(ant, state, np.zeros(8))
            assert (reward, game_over, ant.dt) == (float(has_arrived), has_arrived, 0.1)
            np.testing.assert_allclose(observation[:2], state[:2], atol=0.01)
    assert task.time_limit == limit


@needs_excerpts
@pytest.mark.parametrize(
    ("name", "steps", "transitions", "game_overs"),
    [
        ("halfcheetah-medium-v2", 2000, 2000, 0),
        ("hopper-medium-v2", 911, 911, 2),
        ("hopper-medium-replay-v1", 49, 49, 2),  # Its flags are floats, and its rewards a column.
        ("walker2d-medium-v2", 2000, 2000, 0),
        ("antmaze-umaze-v0", 1402, 1400, 0),  # It has no next observations.
    ],
)
def test_a_real_file_is_counted(as_json, name, steps, transitions, game_overs):
    facts = as_json("describe", f"--dataset={EXCERPTS / FILES[name]}")
    counts = [facts[key] for key in ("steps", "transitions", "episodes", "game_overs")]
    assert counts == [steps, transitions, 2, game_overs]
    assert facts["mean_return"] == pytest.approx(arrays_of(name)["rewards"].sum() / 2)


@pytest.mark.slow
def test_a_run_from_before_resumes_with_its_weight_and_a_report_keeps_it_apart(succeed, failure):
    name, file = "hopper-medium-expert-v2", Path("hopper_medium_expert-v2.hdf5")
    action, rng = np.zeros((1, 3), np.float32), np.random.default_rng(0)
    d4rl_recording.write(file, d4rl_recording.record(d4rl.Task(name), lambda _: action, 30, rng))

    def flags(folder, iterations):
        bindings = {"ContinuousRunner.num_iterations": iterations}
        return *continuous_flags(folder, file, bindings), f"--env_name={name}"

    succeed(*flags("runs/new", 1), "--seed=1")
    succeed(*flags("runs/old", 1), "--min_q_weight=1")
    record = json.loads(Path("runs/old/run.json").read_text())
    del record["data"]["simulator_version"]
    record["data"]["published"].append("ContinuousCQLAgent.min_q_weight")
    Path("runs/old/run.json").write_text(json.dumps(record))
    succeed("report", "runs", "--output_dir=report")
    assert "2 runs in 2 groups" in Path("report/report.html").read_text()

    assert "min_q_weight was 1.0" in failure(*flags("runs/old", 2))
    succeed(*flags("runs/old", 2), "--min_q_weight=1")
    succeed(*flags("runs/new", 2), "--seed=1")
    assert len(metrics_of(Path("runs/old"))) == 2
    # The earlier simulator's score is left out.
    scored_at = [list(run.returns) for run in runs.find([runs.Root(Path("runs"))], None, [])]
    assert scored_at == [[10, 20], [20]]
