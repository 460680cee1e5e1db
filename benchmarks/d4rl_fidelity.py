"""Compares the simulator of a D4RL name with a real file of it.

It prints the error of one step from the recorded states. If the file holds the policy that
recorded it, it plays that too.
"""

import argparse
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from batch_rl.envs import d4rl

_STEPS = 5000  # From the start of a file.
_VELOCITY_CLIP = 10  # Hopper's and Walker2d's files hold no more, even in infos/qvel.


def step_errors(task: d4rl.Task, file: h5py.File) -> np.ndarray:
    """For each step, the largest difference from the next observation. Returns [steps]."""
    observations, actions = file["observations"][:_STEPS], file["actions"][:_STEPS]
    is_usable = (file["terminals"][:_STEPS] == 0) & (file["timeouts"][:_STEPS] == 0)
    if task.robot in ("hopper", "walker2d"):
        is_usable &= np.abs(observations).max(axis=1) < _VELOCITY_CLIP
    errors = []
    with task.make(1000) as env:
        env.reset(seed=0)
        robot: Any = env.unwrapped
        for step in np.flatnonzero(is_usable[:-1]):
            # Only the ant sees its x. On a flat floor, any will do.
            state = observations[step]
            if task.robot != "antmaze":
                state = np.append(0, state)
            robot.set_state(*np.split(state, [robot.model.nq]))
            errors.append(np.abs(robot.step(actions[step])[0] - observations[step + 1]).max())
    return np.array(errors)


def policy_returns(task: d4rl.Task, file: h5py.File, episodes: int) -> np.ndarray:
    """Of the file's own policy, which samples from a Gaussian squashed by tanh."""
    names = ("fc0", "fc1", "last_fc", "last_fc_log_std")
    policy = file["metadata/policy"]
    layers = {name: (policy[name]["weight"][()], policy[name]["bias"][()]) for name in names}

    def dense(name: str, inputs: np.ndarray) -> np.ndarray:
        weight, bias = layers[name]
        return np.asarray(weight @ inputs.astype(np.float32) + bias)

    rng, returns = np.random.default_rng(0), np.zeros(episodes)
    with task.make(1000) as env:
        for episode in range(episodes):
            observation, is_over = env.reset(seed=episode)[0], False
            while not is_over:
                features = np.maximum(dense("fc1", np.maximum(dense("fc0", observation), 0)), 0)
                deviation = np.exp(dense("last_fc_log_std", features).clip(-20, 2))
                action = np.tanh(rng.normal(dense("last_fc", features), deviation))
                observation, reward, game_over, is_cut, _ = env.step(action)
                returns[episode] += float(reward)
                is_over = game_over or is_cut
    return returns


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="Such as hopper-medium-v2.")
    parser.add_argument("file", type=Path)
    parser.add_argument("--episodes", type=int, default=100)
    flags = parser.parse_args()
    task = d4rl.Task(flags.name)
    with h5py.File(flags.file, "r", locking=False) as file:
        errors = step_errors(task, file)
        median, ninetieth, largest = np.percentile(errors, [50, 90, 100])
        print(f"{len(errors)} steps: median {median:.1e}, 90% {ninetieth:.1e}, most {largest:.1e}")
        if "metadata/policy" in file:
            returns = policy_returns(task, file, flags.episodes)
            standard_error = returns.std(ddof=1) / np.sqrt(len(returns))
            print(f"Its policy scores {returns.mean():,.0f} ± {standard_error:,.0f}")
