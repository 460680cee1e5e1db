"""Advances a learner's state. Offline, that means updates on batches from a fixed dataset."""

from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np

from batch_rl import backend
from batch_rl.backend import ops
from batch_rl.data.batch import Batch
from batch_rl.learning.arrays import Arrays


class Dataset(Protocol):
    def sample(self, batch_size: int, seed: int, update: int) -> Batch: ...


class Supply(Protocol):
    def dataset(self, iteration: int, poll: Callable[[], None]) -> Dataset: ...


class Learner(Protocol):
    def init(self, seed: int) -> Arrays: ...

    def update(self, state: Arrays, batch: Batch) -> tuple[Arrays, Arrays]: ...


class OfflineTrainer:
    def __init__(self, learner: Learner, supply: Supply, batch_size: int, seed: int) -> None:
        self._supply, self._batch_size, self._seed = supply, batch_size, seed
        self._dataset: Dataset | None = None
        self._update = backend.compile(learner.update)
        self.restore(learner.init(seed))

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self._state = {name: ops.convert_to_tensor(array) for name, array in state.items()}

    def snapshot(self) -> dict[str, np.ndarray]:
        return {name: np.asarray(tensor) for name, tensor in self._state.items()}

    def begin_iteration(self, iteration: int, poll: Callable[[], None]) -> None:
        """Calls `poll` while it waits for that iteration's data."""
        self._dataset = None  # Frees its memory first.
        self._dataset = self._supply.dataset(iteration, poll)

    def advance(self, start: int, stop: int) -> list[dict[str, float]]:
        """Runs the updates numbered `start` to `stop - 1`, and gives the metrics of each."""
        assert self._dataset is not None
        results = []
        for number in range(start, stop):
            batch = self._dataset.sample(self._batch_size, self._seed, number)
            self._state, metrics = self._update(self._state, batch)
            results.append(metrics)
        # Reading a metric waits for the device, so it is left until all updates are queued.
        return [{name: float(value) for name, value in m.items()} for m in results]
