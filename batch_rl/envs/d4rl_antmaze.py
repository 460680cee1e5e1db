"""D4RL's AntMaze, as its `locomotion` package defines it, built around Gymnasium's ant."""

from typing import Any

import mujoco
import numpy as np
from gymnasium.envs.mujoco import ant_v5

from batch_rl.envs.d4rl_robots import MujocoPyPhysics
from batch_rl.util import quiet

with quiet.start_up():
    from gymnasium_robotics.envs.maze import maps

# The map, in which 1 is a wall, and the goal's row and column.
_MAZES = {
    "umaze": (maps.U_MAZE, (3, 1)),
    "medium": (maps.MEDIUM_MAZE, (6, 6)),
    "large": (maps.LARGE_MAZE, (7, 9)),
}
_START = (1, 1)
_CELL_WIDTH, _WALL_HEIGHT = 4.0, 2.0
_GOAL_OFFSETS = (1.0, 0.5)  # D4RL moves a goal from its cell's middle by two uniform draws.
_GOAL_RADIUS = 0.5
_TIMESTEP, _TORQUE = 0.02, 30.0  # Gymnasium's ant has 0.01 and 150.
_SOLIMP = (0.8, 0.8, 0.01)  # Softer contacts than MuJoCo's default.


class AntMaze(MujocoPyPhysics, ant_v5.AntEnv):
    """It sees its position and its body's state. Reaching the goal pays 1, and ends the episode."""

    def __init__(self, maze: str, **options: Any) -> None:
        self._cells, goal_cell = _MAZES[maze]
        self.goal = self._middle_of_goal_cell = _middle_of(*goal_cell)
        super().__init__(
            exclude_current_positions_from_observation=False,
            include_cfrc_ext_in_observation=False,
            default_camera_config=self._camera_above_the_maze(),
            **options,
        )

    def reset_model(self) -> np.ndarray:
        offset = sum(self.np_random.uniform(0, most, 2) for most in _GOAL_OFFSETS)
        self.goal = self._middle_of_goal_cell + offset
        self.model.site("goal").pos[:2] = self.goal
        return np.asarray(super().reset_model())

    def step(self, action: np.ndarray) -> tuple[np.ndarray, Any, bool, bool, dict[str, Any]]:
        observation = super().step(action)[0]
        has_arrived = bool(np.linalg.norm(observation[:2] - self.goal) <= _GOAL_RADIUS)
        return observation, float(has_arrived), has_arrived, False, {}

    def _load_spec(self) -> mujoco.MjSpec:
        spec = super()._load_spec()
        spec.option.timestep = _TIMESTEP
        for motor in spec.actuators:
            motor.gear[0] = _TORQUE
        for row, column in np.argwhere(np.equal(self._cells, 1)):
            spec.worldbody.add_geom(
                type=mujoco.mjtGeom.mjGEOM_BOX,
                pos=(*_middle_of(row, column), _WALL_HEIGHT / 2),
                size=(_CELL_WIDTH / 2, _CELL_WIDTH / 2, _WALL_HEIGHT / 2),
                conaffinity=1,
                rgba=(0.5, 0.5, 0.6, 1),
            )
        for geom in spec.geoms:
            geom.solimp[:3] = _SOLIMP
        spec.geom("floor").size[:2] = 0  # Drawn without end, since the large maze is wider.
        marker = spec.worldbody.add_site(name="goal", pos=(*self.goal, 0), rgba=(1, 0, 0, 0.7))
        marker.size[0] = _GOAL_RADIUS
        return spec

    def _camera_above_the_maze(self) -> dict[str, Any]:
        rows, columns = np.shape(self._cells)
        return {
            "lookat": np.append(_middle_of((rows - 1) / 2, (columns - 1) / 2), 0),
            "distance": 1.4 * _CELL_WIDTH * max(rows, columns),
            "elevation": -90.0,
        }


def _middle_of(row: float, column: float) -> np.ndarray:
    """The start's cell is the origin. Columns run along x, and rows along y."""
    return np.array([_CELL_WIDTH * (column - _START[1]), _CELL_WIDTH * (row - _START[0])])
