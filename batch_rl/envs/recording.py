"""Plays a policy and hands over its episodes."""

from collections.abc import Callable, Iterator

import numpy as np

from batch_rl.data.episodes import Episode
from batch_rl.envs import atari


def record(
    emulators: atari.Emulators, act: atari.Act, num_steps: int, on_steps: Callable[[int], None]
) -> Iterator[Episode]:
    """Yields episodes, with raw rewards, of exactly `num_steps` in all. The last ones are cut."""
    observation = emulators.first_observation
    unfinished: list[list[tuple[np.ndarray, int, float]]] = [[] for _ in observation]

    def finish(i: int, game_over: bool) -> Episode:
        frames, actions, rewards = map(np.array, zip(*unfinished[i], strict=True))
        unfinished[i].clear()
        return Episode(frames, actions, rewards, game_over)

    while num_steps > 0:
        actions = act(observation)
        step = emulators.step(actions)
        playing = np.flatnonzero(~step.was_reset)[:num_steps].tolist()
        for i in playing:
            unfinished[i].append((observation[i, ..., -1].copy(), actions[i], step.reward[i]))
            if step.episode_over[i]:
                yield finish(i, bool(step.game_over[i]))
        observation = step.observation
        num_steps -= len(playing)
        on_steps(len(playing))

    for i, steps in enumerate(unfinished):
        if steps:
            yield finish(i, game_over=False)
