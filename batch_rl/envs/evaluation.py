"""Scores a policy by Dopamine's protocol, on parallel emulators."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from batch_rl.envs import atari


class Scores(NamedTuple):
    """One entry for each episode, in the order of their ending."""

    returns: list[float]
    lengths: list[int]


@dataclasses.dataclass(frozen=True)
class Evaluation:
    game: atari.Game
    min_steps: int
    max_episode_steps: int
    epsilon: float
    num_emulators: int

    def run(
        self, act: atari.Act, rng: np.random.Generator, on_steps: Callable[[int], None]
    ) -> Scores:
        """Starts episodes until `min_steps` have passed, and finishes all that it started.

        Dropping the unfinished ones would favour short episodes.
        """
        count = min(self.num_emulators, self.min_steps)
        emulators = atari.Emulators(self.game, atari.draw_seeds(rng, count), self.max_episode_steps)
        act = atari.epsilon_greedy(act, self.epsilon, self.game.num_actions, rng)

        scores = Scores([], [])
        observation = emulators.first_observation
        actions = np.zeros(count, np.int32)
        returns, lengths = np.zeros(count), np.zeros(count, int)
        is_playing = np.ones(count, bool)
        total_steps = 0
        while is_playing.any():
            actions[is_playing] = act(observation[is_playing])
            step = emulators.step(actions)
            observation = step.observation

            counts = is_playing & ~step.was_reset
            returns += step.reward * counts
            lengths += counts
            total_steps += int(counts.sum())
            on_steps(int(counts.sum()))
            for i in np.flatnonzero(counts & step.episode_over):
                scores.returns.append(float(returns[i]))
                scores.lengths.append(int(lengths[i]))
                returns[i] = lengths[i] = 0
                is_playing[i] = total_steps < self.min_steps
        return scores
