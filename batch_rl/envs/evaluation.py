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
    discounted_returns: list[float]  # Of clipped rewards: what a Q-value estimates.


@dataclasses.dataclass(frozen=True)
class Evaluation:
    game: atari.Game
    min_steps: int
    max_episode_steps: int
    epsilon: float
    num_emulators: int
    num_episodes: int | None = None  # Exactly so many, whatever their steps.
    gamma: float = 1.0

    def run(
        self, act: atari.Act, rng: np.random.Generator, on_progress: Callable[[int], None]
    ) -> Scores:
        """Starts episodes until `min_steps` have passed, and finishes all that it started.

        Dropping the unfinished ones would favour short episodes. `on_progress` gets the steps
        just made, or with `num_episodes` the episodes just ended.
        """
        count = min(self.num_emulators, self.num_episodes or self.min_steps)
        emulators = atari.Emulators(self.game, atari.draw_seeds(rng, count), self.max_episode_steps)
        act = atari.epsilon_greedy(act, self.epsilon, self.game.num_actions, rng)

        scores = Scores([], [], [])
        observation = emulators.first_observation
        actions = np.zeros(count, np.int32)
        (returns, discounted), lengths = np.zeros((2, count)), np.zeros(count, int)
        is_playing = np.ones(count, bool)
        total_steps, num_started = 0, count
        while is_playing.any():
            actions[is_playing] = act(observation[is_playing])
            step = emulators.step(actions)
            observation = step.observation

            counts = is_playing & ~step.was_reset
            returns += step.reward * counts
            discounted += self.gamma**lengths * step.reward.clip(-1, 1) * counts
            lengths += counts
            total_steps += int(counts.sum())
            ended = np.flatnonzero(counts & step.episode_over)
            on_progress(len(ended) if self.num_episodes else int(counts.sum()))
            for i in ended:
                scores.returns.append(float(returns[i]))
                scores.lengths.append(int(lengths[i]))
                scores.discounted_returns.append(float(discounted[i]))
                returns[i] = discounted[i] = lengths[i] = 0
                if self.num_episodes:
                    is_playing[i] = num_started < self.num_episodes
                else:
                    is_playing[i] = total_steps < self.min_steps
                num_started += 1
        return scores
