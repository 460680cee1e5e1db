"""How a policy takes part in parallel games."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

# Gives the actions for some games' observations. A player with a memory also needs the other two
# arguments: each game's index among all, and whether its observation begins an episode.
Player: TypeAlias = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def memoryless(act: Callable[[np.ndarray], np.ndarray]) -> Player:
    return lambda observations, _env_ids, _is_first: act(observations)


# At an epsilon of 1, it is the random policy.
IDLE = memoryless(lambda observations: np.zeros(len(observations), np.int32))


def explore(
    greedy: np.ndarray, epsilon: float, num_actions: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Replaces each action by a random one with probability `epsilon`, drawn for each.

    Gives the actions, and the chance that each had. The random one may be the greedy one.
    """
    is_random = rng.random(len(greedy)) < epsilon
    actions = np.where(is_random, rng.integers(num_actions, size=len(greedy)), greedy)
    return actions, epsilon / num_actions + (1 - epsilon) * (actions == greedy)


def epsilon_greedy(
    player: Player, epsilon: float, num_actions: int, rng: np.random.Generator
) -> Player:
    return lambda *seen: explore(player(*seen), epsilon, num_actions, rng)[0]
