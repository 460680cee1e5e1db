"""The episodes of a Minari dataset on this machine, read by Minari itself."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from batch_rl.data.importers.array_files import RawEpisode, Source, naming
from batch_rl.util.errors import BatchRLError

_METADATA = "metadata.json"
_FRAMES_PER_CHUNK = 256
_ID = re.compile(r"([-\w]+/)*[-\w]+-v\d+")  # Such as mujoco/hopper/medium-v0.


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


def open_dataset(folder: Path) -> Any:
    try:
        import minari
    except ImportError:
        raise BatchRLError(
            f"{folder} is a Minari dataset, which needs the minari extra: pip install '.[minari]'"
        ) from None
    with naming(folder), reporting_damage():
        # Without them, Minari would import and call whatever the file names as its environment.
        if not {"observation_space", "action_space"} <= _metadata(folder).keys():
            raise BatchRLError(f"Its {_METADATA} must state observation_space and action_space.")
        return minari.MinariDataset(folder)


def read(folder: Path) -> Source:
    from gymnasium import spaces

    dataset = open_dataset(folder)
    with naming(folder):
        seen, chosen = dataset.observation_space, dataset.action_space
        if not (isinstance(chosen, spaces.Discrete) and chosen.start == 0):
            raise BatchRLError(f"Its actions must be Discrete and count from 0, not {chosen}.")
        if not isinstance(seen, spaces.Box):
            raise BatchRLError(
                f"Its observations must be frames or vectors, not a {type(seen).__name__}."
            )

    def episodes() -> Iterator[RawEpisode]:
        with reporting_damage():
            for episode in dataset.iterate_episodes():
                steps = len(episode.actions)
                frames = episode.observations[:steps]  # No action follows the last.
                chunks = np.split(frames, range(_FRAMES_PER_CHUNK, steps, _FRAMES_PER_CHUNK))
                if not 0 < steps == len(frames) == len(episode.rewards):
                    raise BatchRLError(f"The arrays of episode {episode.id} differ in length.")
                yield RawEpisode(
                    chunks, episode.actions, episode.rewards, bool(episode.terminations[-1])
                )

    return Source(folder, int(dataset.total_steps), int(chosen.n), episodes)


def _is_dataset(folder: Path) -> bool:
    return (folder / _METADATA).is_file() and b"minari" in (folder / _METADATA).read_bytes()


def _metadata(folder: Path) -> dict[str, object]:
    return dict(json.loads((folder / _METADATA).read_bytes()))


@contextlib.contextmanager
def reporting_damage() -> Iterator[None]:
    try:
        yield
    except BatchRLError:
        raise
    except Exception as error:  # Minari checks its files with assertions and lookups.
        raise BatchRLError(f"Minari cannot read it: {repr(error)[:300]}") from error
