"""Which file each of D4RL's names stands for, as in its infos.py, and where it is kept."""

import os
from pathlib import Path, PurePosixPath

from batch_rl.util.errors import BatchRLError

HAND_TASKS = ("door", "hammer", "pen", "relocate")  # Adroit's.
_ROBOTS = ("halfcheetah", "hopper", "walker2d")
_KINDS = ("random", "medium", "expert", "medium-replay", "medium-expert")
# The file's name, and whether its starts and its goals vary.
_ANT_FILES = {
    "umaze": ("u-maze", False, False),
    "umaze-diverse": ("u-maze", True, True),
    "medium-play": ("big-maze", True, False),
    "medium-diverse": ("big-maze", True, True),
    "large-play": ("hardest-maze", True, False),
    "large-diverse": ("hardest-maze", True, True),
}
_HAND_FILES = {  # Of version 0.
    "human": "v0_demos_clipped",
    "cloned": "demos-v0-bc-combined",
    "expert": "v0_expert_clipped",
}


def _paths_on_host() -> dict[str, PurePosixPath]:
    paths: dict[str, str] = {}
    for robot in _ROBOTS:
        for kind in _KINDS:
            stem = f"{robot}_{kind.replace('-', '_')}"
            for version in ("v1", "v2"):
                paths[f"{robot}-{kind}-{version}"] = f"gym_mujoco_{version}/{stem}-{version}.hdf5"
            stem = stem.replace("medium_replay", "mixed").replace("walker2d_mixed", "walker_mixed")
            paths[f"{robot}-{kind}-v0"] = f"gym_mujoco/{stem}.hdf5"
    for kind, (maze, starts, goals) in _ANT_FILES.items():
        stem = f"Ant_maze_{maze}_noisy_multistart_{starts}_multigoal_{goals}_sparse"
        paths[f"antmaze-{kind}-v0"] = f"ant_maze_new/{stem}.hdf5"
        paths[f"antmaze-{kind}-v2"] = f"ant_maze_v2/{stem}_fixed.hdf5"
    for task in HAND_TASKS:
        for kind, stem in _HAND_FILES.items():
            paths[f"{task}-{kind}-v0"] = f"hand_dapg/{task}-{stem}.hdf5"
            paths[f"{task}-{kind}-v1"] = f"hand_dapg_v1/{task}-{kind}-v1.hdf5"
    return {name: PurePosixPath(path) for name, path in paths.items()}


PATHS_ON_HOST = _paths_on_host()
FILE_NAMES = {name: path.name for name, path in PATHS_ON_HOST.items()}


def refuse_kitchen(name: str) -> None:
    if name.startswith("kitchen-"):
        raise BatchRLError(
            f"No simulator here matches {name}: gymnasium-robotics' FrankaKitchen has another "
            "robot and other observations than D4RL's. To train on D4RL's file without evaluation, "
            "pass it as `dataset`, and name no environment."
        )


def folder() -> Path:
    """Where D4RL itself keeps its downloads."""
    return Path(os.path.expanduser(os.environ.get("D4RL_DATASET_DIR") or "~/.d4rl/datasets"))
