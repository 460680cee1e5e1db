"""Tells when Q-values are far beyond any return that the rewards allow."""

import dataclasses
import math
from collections.abc import Sequence

from batch_rl.experiment.metrics import Line

_VALUES = ("dataset_q", "mean_q", "eval_start_value")
# Sound values may overshoot: CQL lifts the data's actions, and initial weights give values near 1.
_FACTOR, _MARGIN = 2, 10


@dataclasses.dataclass(frozen=True)
class ValueBound:
    largest_reward: float | None  # In absolute value. None online, outside Atari.
    gamma: float
    max_episode_steps: int  # The horizon, where there is no discount.

    def violation(self, lines: Sequence[Line]) -> str | None:
        """In words, if a value in a run's newest line shows that it has diverged."""
        reward = self.largest_reward
        if reward is None:  # The returns that it has seen stand in for its rewards.
            seen = (each for line in lines for each in line["train_episode_returns"])
            reward = max(map(abs, seen), default=math.inf)
        bound = reward * (1 / (1 - self.gamma) if self.gamma < 1 else self.max_episode_steps)
        for name in _VALUES:
            if abs(lines[-1].get(name, 0)) > _FACTOR * bound + _MARGIN:
                return f"{name} is {lines[-1][name]:,.0f}, where the rewards allow ±{bound:,.4g}"
        return None
