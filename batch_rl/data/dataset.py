"""Transitions, assembled from rows as they are asked for."""

from typing import Any

import numpy as np
from isal import isal_zlib

from batch_rl.data.batch import Batch
from batch_rl.data.frames import FrameStore
from batch_rl.data.selection import Selection
from batch_rl.data.shards import STACK_SIZE

_FRAMES_FOR_MEDIAN = 1000


class ReplayDataset:
    """Numbers the transitions of all shards from 0 to `len(dataset) - 1`."""

    def __init__(self, selection: Selection, gamma: float) -> None:
        self._selection = selection
        self._store = FrameStore.load(selection)
        self.observation_shape = (*selection.frame_shape, STACK_SIZE)
        parts = selection.parts
        self._action = np.concatenate([part.columns.action for part in parts])
        self._reward = np.concatenate([part.columns.reward for part in parts])
        self._terminal = np.concatenate([part.columns.terminal for part in parts])
        self._start_rows = np.flatnonzero(np.concatenate([part.can_start for part in parts]))
        self._gamma_powers = (gamma ** np.arange(selection.horizon + 1)).astype(np.float32)

    def __len__(self) -> int:
        return len(self._start_rows)

    def gather(self, indices: np.ndarray) -> Batch:
        horizon = self._selection.horizon
        rows = self._start_rows[indices]
        window = rows[:, None] + np.arange(horizon)
        terminal = self._terminal[window]
        has_ended = terminal.any(axis=1)
        num_steps = np.where(has_ended, terminal.argmax(axis=1) + 1, horizon)
        is_in_episode = np.arange(horizon) < num_steps[:, None]
        return Batch(
            observation=self._store.stacks(rows),
            action=self._action[rows],
            reward=(self._reward[window] * self._gamma_powers[:-1] * is_in_episode).sum(axis=1),
            discount=self._gamma_powers[-1] * ~has_ended,
            next_observation=self._store.stacks(rows + num_steps),
        )

    def median_frame(self) -> np.ndarray:
        """Each pixel's median over evenly spaced frames: the game's background."""
        rows = self._start_rows[:: max(1, len(self) // _FRAMES_FOR_MEDIAN)]
        return np.asarray(np.median(self._store.frames(rows), axis=0), np.float32)

    def describe(self) -> dict[str, Any]:
        """What was kept. The entry for each shard does not depend on where the files lie."""
        selection = self._selection
        shards = {
            str(part.shard.number): {
                "rows": part.num_rows,
                "transitions": part.num_transitions,
                "crc32": {
                    "frames": frames_checksum,
                    "actions": isal_zlib.crc32(part.columns.action.data),
                    "rewards": isal_zlib.crc32(part.columns.reward.data),
                    "terminals": isal_zlib.crc32(part.columns.terminal.data),
                    "transition starts": isal_zlib.crc32(part.can_start.data),
                },
            }
            for part, frames_checksum in zip(selection.parts, self._store.checksums, strict=True)
        }
        return {
            "folder": str(selection.folder.absolute()),
            "rule": "prefix",
            "fraction": selection.fraction,
            "rows": selection.num_rows,
            "transitions": len(self),
            "shards": shards,
        }
