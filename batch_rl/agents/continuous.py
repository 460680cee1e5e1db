"""What the agents of `batch-rl continuous` share."""

import dataclasses
from typing import Annotated, Any

import numpy as np

from batch_rl.agents.base import OfflineAgent
from batch_rl.learning.actor_critic import ActorCritic
from batch_rl.learning.data_spec import DataSpec
from batch_rl.util import kinds


@dataclasses.dataclass(kw_only=True)
class ContinuousAgent(OfflineAgent):
    """An actor, and any critics, on a fixed dataset with continuous actions."""

    command = "continuous"
    gin_name = "ContinuousAgent"

    hidden_sizes: Annotated[tuple[int, ...], kinds.SIZES] = (256, 256)
    """The layers of each network."""
    policy_lr: Annotated[float, kinds.POSITIVE] = 3e-4
    """Adam's rate for the actor."""
    standardize: Annotated[bool | None, kinds.SWITCH] = None
    """Scale each feature by the data's mean and deviation, which the checkpoint keeps. None does so
    only for a table, whose features come in any units."""
    clip_actions: Annotated[bool, kinds.BOOLEAN] = True
    """Clip the data's actions to the bounds."""

    def build_network(self, spec: DataSpec, **fields: Any) -> ActorCritic:
        """`fields` say what kind of actor it has, and which critics."""
        [size] = spec.observations.shape
        return ActorCritic(
            size,
            spec.action_low,
            spec.action_high,
            self.hidden_sizes,
            table=spec.table,
            standardization=spec.standardization,
            reward_unit=spec.reward_unit,
            **fields,
        )

    def reward_unit(self, returns: np.ndarray) -> float:
        """What the critics divide rewards by, given the returns of the data's whole episodes."""
        return 1.0

    def global_step_after(self, training_steps: int) -> int:
        return training_steps


@dataclasses.dataclass(kw_only=True)
class ActorCriticAgent(ContinuousAgent):
    """One that learns from the rewards."""

    qf_lr: Annotated[float, kinds.POSITIVE] = 3e-4
    """Adam's rate for the critics."""
    soft_target_tau: Annotated[float, kinds.FRACTION] = 0.005
    """The Polyak rate at which the target networks follow."""
    reward_scale: Annotated[float, kinds.NUMBER] = 1.0
    """What rewards are multiplied by."""
    reward_shift: Annotated[float, kinds.NUMBER] = 0.0
    """What is then added."""

    def learned_reward(self, reward: Any) -> Any:
        return self.reward_scale * reward + self.reward_shift

    def largest_learned_reward(self, lowest: float, highest: float) -> float:
        return max(abs(float(self.learned_reward(each))) for each in (lowest, highest))
