"""D4RL's tasks by name: their reference scores, and today's simulators of them."""

import dataclasses
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from batch_rl.data.importers import d4rl_names
from batch_rl.envs import gyms

FILE_NAMES = d4rl_names.FILE_NAMES
folder = d4rl_names.folder

SIMULATOR_VERSION = 2  # Runs record it. Version 1, unrecorded, had today's MuJoCo's physics.

# Random and expert returns, from D4RL's infos.py (Fu et al. 2020).
_REFERENCES = {
    "halfcheetah": (-280.178953, 12135.0),
    "hopper": (-20.272305, 3234.3),
    "walker2d": (1.629008, 4592.3),
    "antmaze": (0.0, 1.0),
    "door": (-56.512833, 2880.5693087298737),
    "hammer": (-274.856578, 12794.134825156867),
    "pen": (96.262799, 3076.8331017826877),
    "relocate": (-6.425911, 4233.877797728884),
}
# Gymnasium imports them when they are needed, since MuJoCo is an extra.
_SIMULATORS = {
    "halfcheetah": "batch_rl.envs.d4rl_robots:HalfCheetah",
    "hopper": "batch_rl.envs.d4rl_robots:Hopper",
    "walker2d": "batch_rl.envs.d4rl_robots:Walker2d",
}
_ANT_MAZE = "batch_rl.envs.d4rl_antmaze:AntMaze"


def references(name: str) -> tuple[float, float] | None:
    """For D4RL's names, and for Gymnasium's of the same robots."""
    robot = name.partition("-")[0].lower()
    return _REFERENCES[robot] if name in FILE_NAMES or robot in _SIMULATORS else None


def normalized_score(name: str, score: float) -> float | None:
    """0 is random play, and 100 D4RL's expert."""
    known = references(name)
    return known and 100 * (score - known[0]) / (known[1] - known[0])


def version_warning(name: str) -> str:
    if name in FILE_NAMES:
        return (
            f"{name} runs on today's MuJoCo, set up to follow the states in D4RL's files. "
            "Published scores come from mujoco-py, and docs/d4rl.md compares ours with them."
        )
    return (
        f"D4RL's data and reference scores come from mujoco-py and Gym's v2 robots, and {name} "
        "runs on today's MuJoCo, whose bodies differ. For scores that compare with published "
        "ones, use a D4RL name, such as hopper-medium-v2."
    )


@dataclasses.dataclass(frozen=True)
class Task(gyms.Game):
    """The simulator of a D4RL task, such as hopper-medium-v2."""

    @property
    def robot(self) -> str:
        return self.name.partition("-")[0]

    @property
    def kind(self) -> str:
        return self.name.partition("-")[2].rpartition("-")[0]

    @property
    def domain(self) -> str:
        """'mujoco', 'antmaze' or 'adroit'."""
        if self.robot in d4rl_names.HAND_TASKS:
            return "adroit"
        return "mujoco" if self.robot in _SIMULATORS else self.robot

    @property
    def time_limit(self) -> int:
        if self.domain == "adroit":
            return 100 if self.robot == "pen" else 200
        return 700 if self.kind.startswith("umaze") else 1000

    @property
    def steps_of_one_policy(self) -> int:
        """The size of a set that a single policy recorded."""
        return 500_000 if self.robot == "pen" else 1_000_000

    def _simulator(self, limit: int, **options: Any) -> gymnasium.Env[Any, Any]:
        if self.robot == "antmaze":
            spec = EnvSpec(self.name, _ANT_MAZE, kwargs={"maze": self.kind.partition("-")[0]})
        elif self.domain == "adroit":
            spec = EnvSpec(self.name, f"batch_rl.envs.d4rl_adroit:{self.robot.title()}")
        else:
            spec = EnvSpec(self.name, _SIMULATORS[self.robot])
        return gymnasium.make(spec, limit, **options)
