"""A Minari dataset, read by Minari itself."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from batch_rl.data.importers import array_files, minari_datasets, table
from batch_rl.data.importers.table import Table
from batch_rl.util.errors import BatchRLError

_NAMES = {name: name for name in ("observations", "next_observations", "actions", "rewards")} | {
    "terminals": "terminations",
    "timeouts": "truncations",
}


def read(folder: Path) -> Table:
    dataset, episodes = minari_datasets.open_dataset(folder), []
    seen, chosen = dataset.observation_space, dataset.action_space
    with array_files.naming(folder), minari_datasets.reporting_damage():
        if not isinstance(chosen, spaces.Box | spaces.Discrete):
            raise BatchRLError(f"Its actions must be a Box, not {chosen}.")
        table.refuse_beyond_memory(8 * spaces.flatdim(seen) * int(dataset.total_steps))
        for episode in dataset.iterate_episodes():
            with array_files.naming(f"Episode {episode.id}"):
                vectors = _flattened(seen, episode.observations)
                raw = vars(episode) | {
                    "observations": vectors[:-1],
                    "next_observations": vectors[1:],
                }
                columns = table.checked(raw, _NAMES)
            episodes.append(columns | {"ends": np.arange(2, len(vectors) + 1) == len(vectors)})
        if not episodes:
            raise BatchRLError("It has no episode.")
        found = Table.of(
            {k: np.concatenate([e[k] for e in episodes]) for k in episodes[0]}, "Minari"
        )
    if isinstance(chosen, spaces.Box) and chosen.is_bounded():
        return dataclasses.replace(found, bounds=(chosen.low, chosen.high))
    return found


def _flattened(space: spaces.Space[Any], values: Any) -> np.ndarray:
    """All steps at once, in the order in which Gymnasium flattens one."""
    if isinstance(space, spaces.Dict):
        return np.concatenate(
            [_flattened(part, values[key]) for key, part in space.items()], axis=1
        )
    if not isinstance(space, spaces.Box) or len(space.shape) > 2:
        raise BatchRLError(f"Its observations must be vectors, or a Dict of them, not {space}.")
    return np.reshape(values, (len(values), -1))
