"""A table with continuous actions, as a learner takes it."""

import numpy as np

from batch_rl.data.batch import Batch
from batch_rl.data.importers.table import Table
from batch_rl.data.observations import ObservationSpec
from batch_rl.data.sampling.dataset import Dataset
from batch_rl.data.store.rows import RowStore


class TableDataset(Dataset):
    def __init__(self, table: Table, actions: np.ndarray, gamma: float) -> None:
        """`actions` are the table's, as the networks take them."""
        vectors = np.concatenate([table.observation, table.next_observation])
        self.store = RowStore(ObservationSpec.of_frames(vectors.shape[1:]), vectors, [])
        self._start_rows = np.flatnonzero(table.is_transition).astype(np.int32)
        self._action, self._reward = actions.astype(np.float32), table.reward
        self._discount = np.float32(gamma) * ~table.terminal

    def locate(self, indices: np.ndarray) -> Batch:
        rows = self._start_rows[indices]
        next_rows = rows + np.int32(len(self._reward))
        return Batch(rows, self._action[rows], self._reward[rows], self._discount[rows], next_rows)
