"""The dataset for each iteration: all the rows, or a few shards at a time."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

from isal import isal_zlib

from batch_rl.data.sampling.dataset import Dataset, ReplayDataset
from batch_rl.data.shards.parts import Part
from batch_rl.data.store import frame_cache, memory
from batch_rl.data.store.frames import FrameStore
from batch_rl.data.subsets.selection import Selection
from batch_rl.util import seeding, threads

_FIRST_FRAMES = 256
_Dataset = TypeVar("_Dataset", bound=Dataset)


class Fixed(Generic[_Dataset]):
    """One dataset for every iteration."""

    rotates = False

    def __init__(self, dataset: _Dataset) -> None:
        self._dataset = dataset

    def dataset(self, iteration: int, poll: Callable[[], None]) -> _Dataset:
        return self._dataset


class AllRows(Fixed[ReplayDataset]):
    def __init__(self, selection: Selection, gamma: float, cache_dir: Path) -> None:
        parts = with_transitions(selection)
        store = frame_cache.load(parts, cache_dir)
        super().__init__(ReplayDataset(parts, store, gamma))
        self.description = _describe(selection, "frames", store.checksums)


class RotatingShards:
    """As in the original, each iteration trains on `num_buffers` shards drawn at random.

    The draw depends only on the iteration, so that seeds can share it. The next one loads during
    training.
    """

    rotates = True

    def __init__(
        self, selection: Selection, gamma: float, num_buffers: int, num_iterations: int
    ) -> None:
        self._parts = with_transitions(selection)
        self._gamma, self._num_buffers = gamma, num_buffers
        self._num_iterations = num_iterations
        self._forecast = memory.Forecast(self._parts, num_buffers)
        self._forecast.refuse_early()
        self._loads: dict[int, _Load] = {}
        # A run must know its data without reading all of it.
        checksums = [_crc32_of_frames(part.first(_FIRST_FRAMES)) for part in self._parts]
        self.description = _describe(selection, "first frames", checksums)

    def dataset(self, iteration: int, poll: Callable[[], None]) -> ReplayDataset:
        """Calls `poll` while it waits. The caller must have let go of the dataset before."""
        self._loads = {number: load for number, load in self._loads.items() if number >= iteration}
        dataset = self._load(iteration).wait(poll)
        if iteration + 1 < self._num_iterations:
            self._load(iteration + 1)
        return dataset

    def _load(self, iteration: int) -> "_Load":
        if iteration not in self._loads:
            rng = seeding.generator(0, seeding.Purpose.SHARDS, iteration)
            drawn = sorted(rng.choice(len(self._parts), self._num_buffers, replace=False))
            parts = [self._parts[i] for i in drawn]
            self._loads[iteration] = _Load(parts, self._gamma, self._forecast)
        return self._loads[iteration]


class _Load:
    def __init__(self, parts: list[Part], gamma: float, forecast: memory.Forecast) -> None:
        self._total, self._done = sum(part.num_rows for part in parts), 0

        def on_chunk(rows: int, tile_bytes: int) -> None:
            forecast.refuse_beyond(tile_bytes)
            self._done += rows

        self._future = threads.start(
            lambda: ReplayDataset(parts, FrameStore.build(parts, on_chunk), gamma)
        )

    def wait(self, poll: Callable[[], None]) -> ReplayDataset:
        threads.watch(
            self._future,
            poll,
            label="Loading",
            total=self._total,
            unit="frames",
            done=lambda: self._done,
        )
        return self._future.result()


def with_transitions(selection: Selection) -> list[Part]:
    return [part for part in selection.parts if part.num_transitions]


def has_the_columns_of(selection: Selection, description: dict[str, Any]) -> bool:
    """Whether it is the data that a supply described, as far as that shows without the frames."""
    parts = {str(part.shard.number): part for part in with_transitions(selection)}
    if parts.keys() != description["shards"].keys():
        return False
    return not any(
        changed_columns(selection, description, number, _column_checksums(part))
        for number, part in parts.items()
    )


def changed_columns(
    selection: Selection, description: dict[str, Any], shard: str, checksums: dict[str, int]
) -> list[str]:
    """The names of those `checksums` that a shard did not have when a run described it."""
    before = description["shards"][shard]["crc32"]
    changed = [name for name, crc32 in checksums.items() if before.get(name, crc32) != crc32]
    if was_mended_since(selection, description):
        return [name for name in changed if name != "rewards"]
    return changed


def was_mended_since(selection: Selection, description: dict[str, Any]) -> bool:
    """Whether a run may have described this data before `download` aligned its rewards."""
    manifest = selection.replay.manifest
    were_moved = manifest and manifest.alignment and manifest.alignment.source_offset
    return bool(were_moved) and description.get("reward_offset") != 0


def _column_checksums(part: Part) -> dict[str, int]:
    return {
        "actions": isal_zlib.crc32(part.columns.action.data),
        "rewards": isal_zlib.crc32(part.columns.reward.data),
        "terminals": isal_zlib.crc32(part.columns.terminal.data),
        "transition starts": isal_zlib.crc32(part.can_start.data),
    }


def _crc32_of_frames(part: Part) -> int:
    checksum = 0
    for chunk in part.frames():
        checksum = isal_zlib.crc32(chunk.data, checksum)
    return checksum


def _describe(selection: Selection, frames_key: str, frame_checksums: list[int]) -> dict[str, Any]:
    """What was kept. The entry for each shard does not depend on where the files lie."""
    shards = {
        str(part.shard.number): {
            "rows": part.num_rows,
            "transitions": part.num_transitions,
            "crc32": {frames_key: checksum, **_column_checksums(part)},
        }
        for part, checksum in zip(with_transitions(selection), frame_checksums, strict=True)
    }
    return {
        "folder": selection.replay.folder.address,
        "rule": selection.share.rule,
        "fraction": selection.share.fraction,
        "seed": selection.share.seed,
        "rows": selection.num_rows,
        "transitions": selection.num_transitions,
        "observation_shape": selection.observation_shape,
        "policy": selection.recording.get("policy"),
        "reward_offset": selection.reward_offset,
        "shards": shards,
    }
