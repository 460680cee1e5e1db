"""D4RL's tasks by name: their files, their reference scores and today's simulators of them."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from batch_rl import _quiet
from batch_rl.envs import gyms

# Random and expert returns, from D4RL's infos.py (Fu et al. 2020).
_REFERENCES = {
    "halfcheetah": (-280.178953, 12135.0),
    "hopper": (-20.272305, 3234.3),
    "walker2d": (1.629008, 4592.3),
    "antmaze": (0.0, 1.0),
}
_SIMULATORS = {"halfcheetah": "HalfCheetah-v4", "hopper": "Hopper-v4", "walker2d": "Walker2d-v4"}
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
# Gymnasium-Robotics' map, the goal's row and column, and the time limit.
_MAZES = {
    "umaze": ("U_MAZE", (3, 1), 700),
    "medium": ("MEDIUM_MAZE", (6, 6), 1000),
    "large": ("LARGE_MAZE", (7, 9), 1000),
}
_START = (1, 1)
_GOAL_OFFSETS = (1.0, 0.5)  # D4RL moves a goal from its cell's middle by two uniform draws.
_ANT_TIMESTEP, _ANT_TORQUE = 0.02, 30.0  # Gymnasium's ant has 0.01 and 150.


def _file_names() -> dict[str, str]:
    files: dict[str, str] = {}
    for robot in _SIMULATORS:
        for kind in _KINDS:
            stem = f"{robot}_{kind.replace('-', '_')}"
            files |= {f"{robot}-{kind}-{v}": f"{stem}-{v}.hdf5" for v in ("v1", "v2")}
            stem = stem.replace("medium_replay", "mixed").replace("walker2d_mixed", "walker_mixed")
            files[f"{robot}-{kind}-v0"] = f"{stem}.hdf5"
    for kind, (maze, starts, goals) in _ANT_FILES.items():
        stem = f"Ant_maze_{maze}_noisy_multistart_{starts}_multigoal_{goals}_sparse"
        files |= {f"antmaze-{kind}-v0": f"{stem}.hdf5", f"antmaze-{kind}-v2": f"{stem}_fixed.hdf5"}
    return files


FILE_NAMES = _file_names()


def folder() -> Path:
    return Path(os.path.expanduser(os.environ.get("D4RL_DATASET_DIR") or "~/.d4rl/datasets"))


def references(name: str) -> tuple[float, float] | None:
    """For D4RL's names, and for Gymnasium's of the same robots."""
    robot = name.partition("-")[0].lower()
    return _REFERENCES[robot] if name in FILE_NAMES or robot in _SIMULATORS else None


def normalized_score(name: str, score: float) -> float | None:
    """0 is random play, and 100 D4RL's expert."""
    known = references(name)
    return known and 100 * (score - known[0]) / (known[1] - known[0])


def version_warning(name: str) -> str:
    return (
        f"D4RL's data and reference scores come from mujoco-py and Gym's v2 robots, and {name} "
        "runs on today's MuJoCo. Scores may not compare with published ones."
    )


@dataclasses.dataclass(frozen=True)
class Task(gyms.Game):
    """Its name is D4RL's. Gymnasium's v4 robots have the bodies of v2, which v5 changed."""

    @property
    def robot(self) -> str:
        return self.name.partition("-")[0]

    @property
    def kind(self) -> str:
        return self.name.partition("-")[2].rpartition("-")[0]

    @property
    def time_limit(self) -> int:
        return _MAZES[self.kind.partition("-")[0]][2] if self.robot == "antmaze" else 1000

    def _simulator(self, limit: int, **options: Any) -> gymnasium.Env[Any, Any]:
        if self.robot != "antmaze":
            return gymnasium.make(_SIMULATORS[self.robot], limit, **options)
        with _quiet.start_up():
            from gymnasium_robotics.envs.maze import maps

        # D4RL's rows run up the y axis, and Gymnasium-Robotics' down.
        name, goal, _ = _MAZES[self.kind.partition("-")[0]]
        cells = [list(row) for row in getattr(maps, name)]
        cells[_START[0]][_START[1]], cells[goal[0]][goal[1]] = "r", "g"
        options |= {"maze_map": cells[::-1], "continuing_task": False}
        return _AsD4RLsAnt(gymnasium.make("AntMaze_UMaze-v4", limit, **options))


class _AsD4RLsAnt(gymnasium.ObservationWrapper[Any, Any, Any]):
    """Its observation is the position, counted from the start's cell, and then the body's state."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        maze: Any = env.unwrapped
        maze.ant_env.model.opt.timestep = _ANT_TIMESTEP
        maze.ant_env.model.actuator_gear[:, 0] = _ANT_TORQUE
        (self._origin,) = maze.maze.unique_reset_locations
        maze.position_noise_range = 0.0
        size = 2 + maze.observation_space["observation"].shape[0]
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (size,), np.float64)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        first = super().reset(seed=seed, options=options)
        maze: Any = self.unwrapped
        maze.goal += sum(maze.np_random.uniform(0, most, 2) for most in _GOAL_OFFSETS)
        maze.update_target_site_pos()
        return first

    def observation(self, observation: dict[str, np.ndarray]) -> np.ndarray:
        return np.append(observation["achieved_goal"] - self._origin, observation["observation"])
