"""The episodes of a Minari dataset on this machine, read by Minari itself."""

import contextlib
import dataclasses
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from batch_rl.data.importers import table
from batch_rl.data.importers.array_files import RawEpisode, Source, naming
from batch_rl.data.importers.table import Table
from batch_rl.util.errors import BatchRLError

_METADATA = "metadata.json"
_FRAMES_PER_CHUNK = 256
_ID = re.compile(r"([-\w]+/)*[-\w]+-v\d+")  # Such as mujoco/hopper/medium-v0.
_COLUMNS = {
    "observations": "observations",
    "next_observations": "next_observations",
    "actions": "actions",
    "rewards": "rewards",
    "terminals": "terminations",
    "timeouts": "truncations",
}


def find(path: Path) -> Path | None:
    """The `data` folder of the dataset with this path or ID."""
    root = Path(os.environ.get("MINARI_DATASETS_PATH") or Path.home() / ".minari/datasets")
    if path.name == "main_data.hdf5":
        path = path.parent
    candidates = [path / "data", path] if path.exists() else [root / path / "data"]
    return next((folder for folder in candidates if _is_dataset(folder)), None)


def download_advice(missing: Path | str) -> str:
    """A sentence to add to an error, or nothing if this cannot be a Minari ID."""
    if not _ID.fullmatch(str(missing)):
        return ""
    return (
        f" If it is a Minari ID, `minari download {missing}` fetches it. That needs the minari "
        "extra: pip install '.[minari]'"
    )


def read_episodes(folder: Path) -> Source:
    """Streams frames or vectors with discrete actions, to make shards of."""
    dataset = _open(folder)
    seen, chosen = dataset.observation_space, dataset.action_space
    with naming(folder):
        if not (isinstance(chosen, spaces.Discrete) and chosen.start == 0):
            raise BatchRLError(f"Its actions must be Discrete and count from 0, not {chosen}.")
        if not isinstance(seen, spaces.Box):
            raise BatchRLError(
                f"Its observations must be frames or vectors, not a {type(seen).__name__}."
            )

    def episodes() -> Iterator[RawEpisode]:
        for episode in _episodes(dataset):
            steps = len(episode.actions)
            frames = episode.observations[:steps]  # No action follows the last.
            if not 0 < steps == len(frames) == len(episode.rewards) == len(episode.terminations):
                raise BatchRLError(f"The arrays of episode {episode.id} differ in length.")
            chunks = np.split(frames, range(_FRAMES_PER_CHUNK, steps, _FRAMES_PER_CHUNK))
            game_over = bool(episode.terminations[-1])
            yield RawEpisode(chunks, episode.actions, episode.rewards, game_over)

    return Source(folder, int(dataset.total_steps), int(chosen.n), episodes)


def read_table(folder: Path) -> Table:
    """Reads all the steps of a dataset whose observations are vectors."""
    dataset = _open(folder)
    seen, chosen = dataset.observation_space, dataset.action_space
    with naming(folder), _reporting_damage():
        if not isinstance(chosen, spaces.Box | spaces.Discrete):
            raise BatchRLError(f"Its actions must be a Box, not {chosen}.")
        table.refuse_beyond_memory(8 * spaces.flatdim(seen) * int(dataset.total_steps))
        episodes = [_columns(episode, seen) for episode in _episodes(dataset)]
        if not episodes:
            raise BatchRLError("It has no episode.")
        columns = {name: np.concatenate([each[name] for each in episodes]) for name in episodes[0]}
        found = Table.of(columns, "Minari")
    if isinstance(chosen, spaces.Box) and chosen.is_bounded():
        return dataclasses.replace(found, bounds=(chosen.low, chosen.high))
    return found


def _open(folder: Path) -> Any:
    try:
        import minari  # noqa: PLC0415  An extra.
    except ImportError:
        raise BatchRLError(
            f"{folder} is a Minari dataset, which needs the minari extra: pip install '.[minari]'"
        ) from None
    with naming(folder), _reporting_damage():
        metadata = json.loads((folder / _METADATA).read_bytes())
        # Without them, Minari would import and call whatever the file names as its environment.
        if not {"observation_space", "action_space"} <= metadata.keys():
            raise BatchRLError(f"Its {_METADATA} must state observation_space and action_space.")
        return minari.MinariDataset(folder)


def _episodes(dataset: Any) -> Iterator[Any]:
    with _reporting_damage():
        yield from dataset.iterate_episodes()


def _columns(episode: Any, space: spaces.Space[Any]) -> dict[str, np.ndarray]:
    with naming(f"Episode {episode.id}"):
        vectors = _flattened(space, episode.observations)
        raw = vars(episode) | {"observations": vectors[:-1], "next_observations": vectors[1:]}
        columns = table.checked(raw, _COLUMNS)
    is_last = np.zeros(len(vectors) - 1, bool)
    is_last[-1] = True
    return columns | {"ends": is_last}


def _flattened(space: spaces.Space[Any], values: Any) -> np.ndarray:
    """Flattens all steps at once, in the order in which Gymnasium flattens one."""
    if isinstance(space, spaces.Dict):
        return np.concatenate([_flattened(part, values[key]) for key, part in space.items()], 1)
    if not isinstance(space, spaces.Box) or len(space.shape) > 2:
        raise BatchRLError(f"Its observations must be vectors, or a Dict of them, not {space}.")
    return np.reshape(values, (len(values), -1))


def _is_dataset(folder: Path) -> bool:
    return (folder / _METADATA).is_file() and b"minari" in (folder / _METADATA).read_bytes()


@contextlib.contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except BatchRLError:
        raise
    except Exception as error:  # Minari checks its files with assertions and lookups.
        raise BatchRLError(f"Minari cannot read it: {repr(error)[:300]}") from error
