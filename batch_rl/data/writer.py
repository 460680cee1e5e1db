"""Writes shards that stand alone, and that Dopamine's own loader reads."""

import dataclasses
import pickle
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from isal import igzip

from batch_rl import _files
from batch_rl.data import shards
from batch_rl.data.shards import STACK_SIZE

_PADDING = STACK_SIZE - 1


@dataclasses.dataclass(frozen=True)
class Episode:
    """Step t holds a frame, the action taken there and the reward that followed."""

    frames: np.ndarray  # uint8 [steps, height, width]
    actions: np.ndarray
    rewards: np.ndarray
    game_over: bool  # False if the episode was cut short.


def write_shard(folder: Path, number: int, episodes: Sequence[Episode]) -> None:
    """Stores rewards as given: the caller clips them."""
    last_rows = np.cumsum([_PADDING + len(episode.actions) for episode in episodes]) - 1
    num_rows = int(last_rows[-1]) + 1
    capacity = num_rows + 1  # Dopamine's cursor needs a row to rest on.

    observation = np.zeros((capacity, *episodes[0].frames.shape[1:]), np.uint8)
    action = np.zeros(capacity, np.int32)
    reward = np.zeros(capacity, np.float32)
    terminal = np.zeros(capacity, np.uint8)
    ends: set[int] = set()
    for episode, last in zip(episodes, last_rows.tolist(), strict=True):
        rows = slice(last + 1 - len(episode.actions), last + 1)
        observation[rows] = episode.frames
        action[rows] = episode.actions
        reward[rows] = episode.rewards
        terminal[last] = episode.game_over
        # Unless the padding after a cut is marked too, Dopamine samples it.
        marked = 1 if episode.game_over else 1 + _PADDING
        ends.update(range(last, min(last + marked, num_rows)))

    contents = {
        shards.OBSERVATION: observation,
        shards.ACTION: action,
        shards.REWARD: reward,
        shards.TERMINAL: terminal,
        shards.EPISODE_ENDS: ends,
        shards.INVALID_RANGE: np.arange(num_rows - 1, num_rows + STACK_SIZE) % capacity,
        shards.ADD_COUNT: np.array(num_rows),  # Last: without it, readers refuse the shard.
    }
    folder.mkdir(parents=True, exist_ok=True)
    for column, content in contents.items():
        with (
            _files.atomic_write(folder / shards.file_name(column, number)) as file,
            igzip.IGzipFile(filename="", mode="wb", fileobj=file, mtime=0) as packed,
        ):
            if isinstance(content, np.ndarray):
                np.save(packed, content, allow_pickle=False)
            else:
                pickle.dump(content, packed, protocol=4)
