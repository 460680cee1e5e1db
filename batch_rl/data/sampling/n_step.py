"""The return of a transition that spans n steps, as Dopamine's replay buffer computes it."""

from typing import NamedTuple

import numpy as np


class NStepReturn(NamedTuple):
    reward: np.ndarray  # [B], the discounted sum up to the game's end.
    discount: np.ndarray  # [B], gamma ** n, or 0 where the game ended.
    num_steps: np.ndarray  # [B], n, or fewer where the game ended.


def n_step_return(rewards: np.ndarray, terminals: np.ndarray, gamma: float) -> NStepReturn:
    """Sums each row's rewards. What follows its first terminal does not count.

    Args:
        rewards: float32 [B, n], of consecutive steps.
        terminals: bool [B, n], true where the step ended the game.
        gamma: the discount of one step.
    """
    horizon = rewards.shape[1]
    gamma_powers = (gamma ** np.arange(horizon + 1)).astype(np.float32)
    has_ended = terminals.any(axis=1)
    num_steps = np.where(has_ended, terminals.argmax(axis=1) + 1, horizon)
    is_in_episode = np.arange(horizon) < num_steps[:, None]
    reward = (rewards * gamma_powers[:-1] * is_in_episode).sum(axis=1)
    return NStepReturn(reward, np.where(has_ended, 0, gamma_powers[-1]), num_steps)
