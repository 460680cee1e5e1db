"""Records continuous actions in a file of D4RL's layout."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from batch_rl.envs import games
from batch_rl.util import safe_files

_NAMES = ("observations", "actions", "rewards", "next_observations", "terminals", "timeouts")
Arrays = dict[str, np.ndarray]


def record(
    game: games.Game,
    act: Callable[[np.ndarray], np.ndarray],
    num_steps: int,
    rng: np.random.Generator,
    *,
    num_envs: int = 1,
    max_episode_steps: int = 1000,
    on_steps: Callable[[int], object] = lambda _: None,
) -> Arrays:
    """Gives exactly so many steps, in whole episodes but for the last.

    Episodes come in the order in which they began. That of their ends would favour short ones.
    """
    emulators = game.start(games.draw_seeds(rng, num_envs), max_episode_steps)
    observation, episode = emulators.first_observation, np.arange(num_envs)
    is_playing, taken = np.ones(num_envs, bool), 0
    rows: list[list[np.ndarray]] = []
    while is_playing.any():
        action = act(observation)
        step = emulators.step(action)
        counts, is_truncated = is_playing & ~step.was_reset, step.episode_over & ~step.game_over
        row = observation, action, step.reward, step.observation, step.game_over, is_truncated
        rows.append([column[counts] for column in (*row, episode)])
        on_steps(max(0, min(num_steps - taken, int(counts.sum()))))
        observation, taken = step.observation, taken + int(counts.sum())
        for i in np.flatnonzero(counts & step.episode_over):
            episode[i], is_playing[i] = episode.max() + 1, taken < num_steps
            if not is_playing[i]:
                emulators.retire(int(i))

    *columns, episodes = map(np.concatenate, zip(*rows, strict=True))
    order = np.argsort(episodes, kind="stable")[:num_steps]
    arrays = {name: c[order] for name, c in zip(_NAMES, columns, strict=True)}
    arrays["timeouts"][-1] = not arrays["terminals"][-1]
    return {name: a if a.dtype == bool else a.astype(np.float32) for name, a in arrays.items()}


def write(path: Path, arrays: Arrays, attributes: Mapping[str, Any] | None = None) -> None:
    with safe_files.atomic_write(path) as file, h5py.File(file, "w") as written:
        written.update(arrays)
        written.attrs.update(attributes or {})
