"""Compares the simulator of a D4RL name with a real file of it, and with a set recorded anew.

It prints the error of one step from the file's states, and then the episodes of both. The new set
is also compared with what others have published about the complete real one.
"""

import argparse
import tomllib
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from batch_rl.data.importers import sources
from batch_rl.envs import d4rl

_STEPS = 5000  # From the start of a file.
_VELOCITY_CLIP = 10  # Hopper's and Walker2d's files hold no more, even in infos/qvel.
_WHOLE_SETS = tomllib.loads(Path(__file__).with_name("d4rl_whole_sets.toml").read_text())


def _place_hand(task: str, hand: Any, file: h5py.File, step: int, first: int) -> None:
    """`first` is the episode's first step."""
    infos, model = file["infos"], hand.model
    if task == "door":
        model.body("frame").pos = infos["door_body_pos"][step]
    elif task == "hammer":
        model.body("nail_board").pos = infos["board_pos"][step]
    elif task == "pen":
        model.body("target").quat = infos["desired_orien"][step]
    else:  # The positions in `infos` are not each step's own, so the observation must tell.
        hand.set_state(infos["qpos"][first], infos["qvel"][first])
        ball, target = hand.data.site("S_grasp").xpos - file["observations"][first, 30:36].reshape(
            2, 3
        )
        model.body("Object").pos += ball - hand.data.body("Object").xpos
        model.site("target").pos = target
    hand.set_state(infos["qpos"][step], infos["qvel"][step])


def step_errors(task: d4rl.Task, file: h5py.File) -> np.ndarray:
    """For each step, the largest difference from the next observation, and the reward's. [n, 2]."""
    observations, actions = file["observations"][:_STEPS], file["actions"][:_STEPS]
    is_last = (file["terminals"][:_STEPS] != 0) | (file["timeouts"][:_STEPS] != 0)
    firsts = np.append(0, np.flatnonzero(is_last) + 1)[np.cumsum(is_last) - is_last]
    is_usable, errors = ~is_last, []
    if task.robot in ("hopper", "walker2d"):
        is_usable &= np.abs(observations).max(axis=1) < _VELOCITY_CLIP
    with task.make(1000) as env:
        env.reset(seed=0)
        robot: Any = env.unwrapped
        for step in np.flatnonzero(is_usable[:-1]):
            if task.domain == "adroit":
                _place_hand(task.robot, robot, file, int(step), int(firsts[step]))
            else:  # Only the ant sees its x. On a flat floor, any will do.
                state = np.append([0] * (task.domain == "mujoco"), observations[step])
                robot.set_state(*np.split(state, [robot.model.nq]))
            seen, reward, *_ = robot.step(actions[step])
            errors.append(
                [
                    np.abs(seen - observations[step + 1]).max(),
                    abs(reward - file["rewards"][step].item()),
                ]
            )
    return np.array(errors)


def _episodes(path: Path) -> str:
    steps = sources.read_continuous(path, None)
    returns, lengths = steps.returns, [each.stop - each.start for each in steps.episodes]
    return (
        f"{len(returns):,} episodes, return {returns.mean():,.0f} ± {returns.std():,.0f}, length "
        f"{np.mean(lengths):,.0f} ± {np.std(lengths):,.0f}, actions' deviations "
        f"{steps.action.std(axis=0).round(2)}"
    )


def _against_whole_set(path: Path, real: dict[str, Any]) -> str:
    with h5py.File(path, "r", locking=False) as file:
        observations = file["observations"][:].astype(np.float64)
    scaled = (observations - real["observation"]["mean"]) / real["observation"]["std"]
    return (
        f"return {real['return']['mean']:,.0f} ± {real['return']['std']:,.0f}. The new set's "
        f"features differ by up to {np.abs(scaled.mean(axis=0)).max():.3f} deviations in mean, "
        f"and {np.abs(scaled.std(axis=0) - 1).max():.1%} in deviation"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="Such as hopper-medium-v2.")
    parser.add_argument("file", type=Path)
    parser.add_argument("anew", type=Path, nargs="?", help="From `batch-rl collect`.")
    flags = parser.parse_args()
    with h5py.File(flags.file, "r", locking=False) as file:
        errors = step_errors(d4rl.Task(flags.name), file)
    for name, own in zip(("observation", "reward"), errors.T, strict=True):
        median, ninetieth, largest = np.percentile(own, [50, 90, 100])
        print(f"{len(own)} {name}s: median {median:.1e}, 90% {ninetieth:.1e}, most {largest:.1e}")
    for path in filter(None, [flags.file, flags.anew]):
        print(f"{path}: {_episodes(path)}")
    if flags.anew and flags.name in _WHOLE_SETS:
        print(f"D4RL's whole set: {_against_whole_set(flags.anew, _WHOLE_SETS[flags.name])}")
