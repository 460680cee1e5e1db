"""Steps with continuous actions, as a learner takes them."""

import numpy as np

from batch_rl.data.batch import Batch
from batch_rl.data.importers.steps import Steps
from batch_rl.data.observations import ObservationSpec
from batch_rl.data.sampling.dataset import Dataset
from batch_rl.data.store.rows import RowStore


class StepsDataset(Dataset):
    def __init__(self, steps: Steps, actions: np.ndarray, gamma: float) -> None:
        """`actions` are the steps', as the networks take them."""
        vectors = np.concatenate([steps.observation, steps.next_observation])
        self.store = RowStore(ObservationSpec.of_frames(vectors.shape[1:]), vectors, [])
        rows = steps.as_logged
        self._start_rows = rows[steps.is_transition[rows]].astype(np.int32)
        self._action, self._reward = actions.astype(np.float32), steps.reward
        self._discount = np.float32(gamma) * ~steps.terminal

    def locate(self, indices: np.ndarray) -> Batch:
        rows = self._start_rows[indices]
        next_rows = rows + np.int32(len(self._reward))
        return Batch(rows, self._action[rows], self._reward[rows], self._discount[rows], next_rows)
