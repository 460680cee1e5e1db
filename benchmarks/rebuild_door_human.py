"""Makes door-human-v1 as D4RL did: by replaying hand_dapg's demonstrations, clipped.

They are in aravindr93/hand_dapg (Rajeswaran et al. 2018), in dapg/demonstrations/.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

from batch_rl.data.importers import array_files
from batch_rl.envs import d4rl, d4rl_recording
from batch_rl.util import plain_pickles


def replayed(task: d4rl.Task, demonstration: dict[str, Any]) -> dict[str, np.ndarray]:
    actions = np.asarray(demonstration["actions"]).clip(-1, 1)
    start = {name: np.asarray(each) for name, each in demonstration["init_state_dict"].items()}
    with task.make(1) as env:
        hand: Any = env.unwrapped  # Demonstrations are longer than the task's limit.
        first, _ = hand.reset(options={"initial_state_dict": start})
        later, rewards, *_ = zip(*map(hand.step, actions), strict=True)
    return {
        "observations": np.array([first, *later[:-1]], np.float32),
        "actions": actions.astype(np.float32),
        "rewards": np.array(rewards, np.float32),
        "terminals": np.zeros(len(actions), bool),
        "timeouts": np.arange(len(actions)) == len(actions) - 1,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("demonstrations", type=Path, help="door-v0_demos.pickle")
    parser.add_argument("output_dir", type=Path)
    flags, task = parser.parse_args(), d4rl.Task("door-human-v1")
    path = flags.output_dir / d4rl.FILE_NAMES[task.name]
    if path.exists():
        parser.error(f"{path} exists.")
    with flags.demonstrations.open("rb") as file:
        episodes = [replayed(task, each) for each in plain_pickles.load(file, "demonstrations")]
    arrays = {name: np.concatenate([each[name] for each in episodes]) for name in episodes[0]}
    flags.output_dir.mkdir(parents=True, exist_ok=True)
    d4rl_recording.write(
        path, arrays, {array_files.RECORDING: json.dumps({"is_recorded_anew": True})}
    )
    print(f"{path}: returns of", *(f"{each['rewards'].sum():.1f}" for each in episodes))
