"""Adroit's simulators, against D4RL's real files and the experts that they hold."""

import runpy

import h5py
import numpy as np
import pytest
from helpers import EXCERPTS, ROOT, needs_excerpts

from batch_rl.envs import d4rl

TASKS = ["door", "hammer", "pen", "relocate"]


@needs_excerpts
@pytest.mark.parametrize("task", TASKS)
def test_each_step_of_the_demonstrations_comes_out_with_its_reward(task):
    step_errors = runpy.run_path(ROOT / "benchmarks/d4rl_fidelity.py")["step_errors"]
    with h5py.File(EXCERPTS / f"{task}-human-v1.hdf5", "r", locking=False) as file:
        errors = step_errors(d4rl.Task(f"{task}-human-v1"), file)
    assert len(errors) > 390 and errors.max() < 1e-4


@needs_excerpts
@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_d4rls_expert_scores_about_100(as_json, task):
    """D4RL's reference score is that expert's mean."""
    name = f"{task}-expert-v1"
    made = as_json("collect", f"--policy={EXCERPTS / name}.hdf5", "--steps=6000", "--output_dir=.")
    assert 80 < d4rl.normalized_score(name, np.mean(made["raw_returns"])) < 120


def test_a_dropped_pen_ends_the_episode_and_a_held_one_lasts_100_steps():
    with d4rl.Task("pen-human-v1").make(1000) as env:
        env.reset(seed=0)
        pen, still = env.unwrapped, np.zeros(24)
        ends = [env.step(still)[2:4] for _ in range(100)]
        assert ends == [(False, False)] * 99 + [(False, True)]

        env.reset(seed=0)
        pen.set_state(pen.init_qpos + 0.2 * (np.arange(30) == 24), pen.init_qvel)  # Downwards.
        _, reward, is_terminal, _, _ = env.step(still)
        assert is_terminal and reward < -4


def test_a_hand_that_does_nothing_pays_for_its_distance():
    with d4rl.Task("relocate-human-v1").make(1000) as env:
        env.reset(seed=0)
        observation, reward, *_ = env.step(np.zeros(30))
    assert reward == pytest.approx(-0.1 * np.linalg.norm(observation[30:33]))


@pytest.mark.parametrize("flags", [("continuous", "--env_name"), ("download", "--dataset")])
def test_kitchen_is_refused_with_the_reason(failure, flags):
    assert "No simulator here matches" in failure(flags[0], f"{flags[1]}=kitchen-mixed-v0")
