"""CQL for continuous actions. Its losses are in `learning/continuous/objective.py`."""

import dataclasses
from typing import Annotated

import numpy as np

from batch_rl.agents.base import Agent
from batch_rl.config.registry import configurable
from batch_rl.learning.continuous.learner import ContinuousLearner
from batch_rl.learning.continuous.networks import ActorCritic
from batch_rl.learning.continuous.objective import Objective
from batch_rl.util import kinds
from batch_rl.util.errors import BatchRLError

_VERSION = kinds.Kind("2 or 3", lambda value: value in (2, 3), int)


@configurable("batch_rl.continuous.agent.ContinuousCQLAgent")
@dataclasses.dataclass(kw_only=True)
class ContinuousCQLAgent(Agent):
    """Kumar et al. 2020, on soft actor-critic. docs/continuous-cql.md has the formulas."""

    agent_name = "cql"
    label = "Continuous CQL"
    command = "continuous"
    aliases = {"minq_weight": "min_q_weight", "policy_eval_start": "bc_iters"}  # noqa: RUF012

    min_q_weight: Annotated[float, kinds.NOT_NEGATIVE] = 5.0
    """The penalty's weight. 0 is plain soft actor-critic. `minq_weight` is the same setting."""
    min_q_version: Annotated[int, _VERSION] = 3
    """3 subtracts the candidates' log densities, and 2 does not."""
    temp: Annotated[float, kinds.POSITIVE] = 1.0
    """The logsumexp's temperature."""
    num_random: Annotated[int, kinds.FEW] = 10
    """Candidate actions from each of the three sources."""
    lagrange_thresh: Annotated[float, kinds.NUMBER] = -1.0
    """From 0 up, a multiplier is tuned to hold the weighted gap here."""
    twin_q: Annotated[bool, kinds.BOOLEAN] = True
    """Two critics, or one."""
    max_q_backup: Annotated[bool, kinds.BOOLEAN] = False
    """The target takes the best of ten next actions."""
    deterministic_backup: Annotated[bool, kinds.BOOLEAN] = True
    """The target has no entropy term."""
    bc_iters: Annotated[int, kinds.COUNT] = 40000
    """The first updates, in which the actor clones the data. `policy_eval_start` is the same
    setting."""
    clip_actions: Annotated[bool, kinds.BOOLEAN] = True
    """Clip the data's actions to the bounds."""
    reward_scale: Annotated[float, kinds.NUMBER] = 1.0
    """What rewards are multiplied by."""
    reward_shift: Annotated[float, kinds.NUMBER] = 0.0
    """What is then added."""
    target_entropy: Annotated[float | None, kinds.optional(kinds.NUMBER)] = None
    """None is minus the action's size."""
    policy_lr: Annotated[float, kinds.POSITIVE] = 1e-4
    """Adam's rate for the actor and the entropy's weight."""
    qf_lr: Annotated[float, kinds.POSITIVE] = 3e-4
    """Adam's rate for the critics and the Lagrange multiplier."""
    soft_target_tau: Annotated[float, kinds.FRACTION] = 0.005
    """The Polyak rate at which the target critics follow, at each update."""
    hidden_sizes: Annotated[tuple[int, ...], kinds.SIZES] = (256, 256, 256)
    """The layers of the actor and of each critic."""

    def check(self) -> None:
        if self.lagrange_thresh >= 0 and not self.min_q_weight:
            raise BatchRLError(
                f"{self.gin_name}.lagrange_thresh tunes a multiple of min_q_weight, which is 0. "
                "Bind it to -1."
            )

    def global_step_after(self, training_steps: int) -> int:
        return training_steps

    def build(
        self, observation_size: int, bounds: tuple[np.ndarray, np.ndarray], batch_size: int
    ) -> ContinuousLearner:
        low, high = (tuple(bound.tolist()) for bound in bounds)
        num_critics = 2 if self.twin_q else 1
        objective = Objective(
            ActorCritic(observation_size, low, high, self.hidden_sizes, num_critics),
            min_q_weight=self.min_q_weight,
            min_q_version=self.min_q_version,
            temp=self.temp,
            lagrange_thresh=self.lagrange_thresh,
            max_q_backup=self.max_q_backup,
            deterministic_backup=self.deterministic_backup,
            reward_scale=self.reward_scale,
            reward_shift=self.reward_shift,
            target_entropy=-len(low) if self.target_entropy is None else self.target_entropy,
            precision=self.dtype,
        )
        return ContinuousLearner(
            objective,
            batch_size=batch_size,
            num_random=self.num_random,
            bc_iters=self.bc_iters,
            policy_lr=self.policy_lr,
            qf_lr=self.qf_lr,
            soft_target_tau=self.soft_target_tau,
        )
