"""Transitions, assembled from rows as they are asked for."""

import abc
from collections.abc import Sequence

import numpy as np

from batch_rl.data.batch import Batch
from batch_rl.data.sampling.n_step import n_step_return
from batch_rl.data.shards.parts import Part
from batch_rl.data.store.frames import FrameStore
from batch_rl.data.store.rows import RowStore
from batch_rl.util import seeding

_FRAMES_FOR_MEDIAN = 2000


class Dataset(abc.ABC):
    """Numbers its transitions from 0 to `len(dataset) - 1`."""

    store: FrameStore | RowStore
    _start_rows: np.ndarray  # The store's row of each transition's observation.

    def __len__(self) -> int:
        return len(self._start_rows)

    def sample(self, batch_size: int, seed: int, update: int) -> Batch:
        return self.gather(self.draw(batch_size, seed, update))

    def draw(self, batch_size: int, seed: int, update: int) -> np.ndarray:
        """Uniform indices, the same for the same seed and update."""
        rng = seeding.generator(seed, seeding.Purpose.BATCH, update)
        return rng.integers(len(self), size=batch_size)

    def gather(self, indices: np.ndarray) -> Batch:
        batch = self.locate(indices)
        stacks, next_stacks = self.store.stacks(batch.observation, batch.next_observation)
        return batch._replace(observation=stacks, next_observation=next_stacks)

    @abc.abstractmethod
    def locate(self, indices: np.ndarray) -> Batch:
        """A batch with, for each observation, the store's row of its newest frame."""


class ReplayDataset(Dataset):
    """The transitions of shards, one part after another."""

    def __init__(self, parts: Sequence[Part], store: FrameStore | RowStore, gamma: float) -> None:
        self.store, self._horizon = store, parts[0].horizon
        self._action = np.concatenate([part.columns.action for part in parts])
        self._reward = np.concatenate([part.columns.reward for part in parts])
        self._terminal = np.concatenate([part.columns.terminal for part in parts])
        self._start_rows = np.flatnonzero(np.concatenate([part.can_start for part in parts]))
        self._gamma = gamma

    def locate(self, indices: np.ndarray) -> Batch:
        rows = self._start_rows[indices]
        last_row = len(self._action) - 1  # Only what follows a game over can lie beyond it.
        window = np.minimum(rows[:, None] + np.arange(self._horizon), last_row)
        ahead = n_step_return(self._reward[window], self._terminal[window], self._gamma)
        return Batch(
            observation=rows.astype(np.int32),
            action=self._action[rows],
            reward=ahead.reward,
            discount=ahead.discount,
            next_observation=np.minimum(rows + ahead.num_steps, last_row).astype(np.int32),
        )

    def median_state(self) -> np.ndarray:
        """The game's background: each pixel's median over random frames.

        Evenly spaced ones would all show the same moment, in episodes of one length.
        """
        rows = np.random.default_rng(0).choice(
            self._start_rows, min(len(self), _FRAMES_FOR_MEDIAN), replace=False
        )
        return self.store.spec.median_state(self.store.frames(rows))


class WeightedDataset(ReplayDataset):
    """The transitions of several replays, which are drawn in proportion to the replays' weights."""

    def __init__(
        self,
        parts_by_replay: Sequence[Sequence[Part]],
        weights: Sequence[float],
        store: FrameStore | RowStore,
        gamma: float,
    ) -> None:
        super().__init__([part for parts in parts_by_replay for part in parts], store, gamma)
        sizes = [sum(part.num_transitions for part in parts) for parts in parts_by_replay]
        self._bounds = np.cumsum([0, *sizes])
        self._chances = np.divide(weights, sum(weights))

    def draw(self, batch_size: int, seed: int, update: int) -> np.ndarray:
        rng = seeding.generator(seed, seeding.Purpose.BATCH, update)
        replays = rng.choice(len(self._chances), size=batch_size, p=self._chances)
        return rng.integers(self._bounds[replays], self._bounds[replays + 1])
