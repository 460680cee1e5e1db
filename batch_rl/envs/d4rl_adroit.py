"""D4RL's Adroit tasks (Rajeswaran et al. 2018), built on gymnasium-robotics' hand.

That package's `-v1` pays for the hand's distance from the object, where D4RL charges for it, and
later versions change that again. So the rewards are computed here.
"""

from typing import Any

import mujoco
import numpy as np
from gymnasium.envs.mujoco.mujoco_env import MujocoEnv
from numpy.linalg import norm

from batch_rl.util import quiet

with quiet.start_up():
    from gymnasium_robotics.envs import adroit_hand

_DROPPED_BELOW = 0.075  # The pen's height.
_LIFTED_ABOVE = 0.04


class _Task(MujocoEnv):
    """Goes before one of gymnasium-robotics' tasks in a list of base classes."""

    model: mujoco.MjModel

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # In mujoco-py, a contact's margin was the larger of its two geoms', and is now their sum.
        self.model.geom_margin /= 2
        # Two convex geoms touched at one point, which libccd found.
        flags = mujoco.mjtDisableBit
        self.model.opt.disableflags |= int(flags.mjDSBL_NATIVECCD) | int(flags.mjDSBL_MULTICCD)

    def reward(self, observation: np.ndarray) -> float:
        """Of the step that led to the observation."""
        raise NotImplementedError

    def is_terminal(self, observation: np.ndarray) -> bool:
        return False

    def step(self, action: np.ndarray) -> tuple[np.ndarray, Any, bool, bool, dict[str, Any]]:
        observation, _, _, _, info = super().step(action)
        return observation, self.reward(observation), self.is_terminal(observation), False, info


class Door(_Task, adroit_hand.AdroitHandDoorEnv):
    def reward(self, observation: np.ndarray) -> float:
        angle, to_handle = observation[28], observation[35:38]
        bonus = 2 * (angle > 0.2) + 8 * (angle > 1.0) + 10 * (angle > 1.35)
        costs = 0.1 * norm(to_handle) + 0.1 * (angle - 1.57) ** 2 + 1e-5 * np.sum(self.data.qvel**2)
        return float(bonus - costs)


class Hammer(_Task, adroit_hand.AdroitHandHammerEnv):
    def reward(self, observation: np.ndarray) -> float:
        palm, hammer, nail = observation[33:36], observation[36:39], observation[42:45]
        head, left = self.data.site("tool").xpos, norm(nail - self.data.site("nail_goal").xpos)
        is_lifted = min(hammer[2], head[2]) > _LIFTED_ABOVE
        bonus = 2 * is_lifted + 25 * (left < 0.02) + 75 * (left < 0.01)
        costs = 0.1 * norm(palm - hammer) + norm(head - nail) + 10 * left
        return float(bonus - costs - 0.01 * norm(self.data.qvel))


class Pen(_Task, adroit_hand.AdroitHandPenEnv):
    def reward(self, observation: np.ndarray) -> float:
        distance, similarity = norm(observation[39:42]), observation[33:36] @ observation[36:39]
        bonus = (distance < 0.075) * (10 * (similarity > 0.9) + 50 * (similarity > 0.95))
        return float(bonus + similarity - distance - 5 * self.is_terminal(observation))

    def is_terminal(self, observation: np.ndarray) -> bool:
        return bool(observation[26] < _DROPPED_BELOW)


class Relocate(_Task, adroit_hand.AdroitHandRelocateEnv):
    def reward(self, observation: np.ndarray) -> float:
        to_ball, palm_to_target, ball_to_target = norm(observation[30:].reshape(3, 3), axis=1)
        is_lifted = self.data.body("Object").xpos[2] > _LIFTED_ABOVE
        bonus = 10 * (ball_to_target < 0.1) + 20 * (ball_to_target < 0.05)
        lifting = is_lifted * (1 - 0.5 * palm_to_target - 0.5 * ball_to_target)
        return float(bonus + lifting - 0.1 * to_ball)
