"""A tape as a `Replay`: the shards that were packed, with frames that are drawn when read."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from batch_rl.data.shards.columns import Columns
from batch_rl.data.shards.replay import Replay
from batch_rl.data.shards.shard_files import Shard, Spans
from batch_rl.data.store import frame_cache
from batch_rl.tapes.drawing import Drawer
from batch_rl.tapes.tape_files import Tape
from batch_rl.util import folders


class TapeReplay(Replay):
    """What `replay.at` gives for a tape."""

    def __init__(self, location: folders.Location, cache_dir: Path | None = None) -> None:
        self._tape = tape = Tape(location)
        self._drawer = Drawer(tape, cache_dir or frame_cache.default_folder())
        self.root = self.folder = tape.file
        self.manifest, self.numbers = tape.manifest, sorted(tape.first_rows)

    @property
    def game_facts(self) -> dict[str, Any]:
        return {"game": self._tape.header.game, "rom_md5": self._tape.header.rom_md5}

    def file_names(self, number: int) -> list[str]:
        return []

    def ignored_names(self) -> list[str]:
        return []

    def shard(self, number: int) -> Shard:
        return _TapeShard(self._tape, self._drawer, number)


class _TapeShard(Shard):
    """Each frame is checked as it is drawn, so `to_end` has nothing to add."""

    def __init__(self, tape: Tape, drawer: Drawer, number: int) -> None:
        self._tape, self._drawer, self._entry = tape, drawer, tape.manifest.shards[number]
        self.folder, self.number, self.num_rows = tape.file, number, self._entry.rows
        self.spec, self.padding = tape.spec, tape.spec.padding

    def follows(self, other: Shard) -> bool:
        return self._entry.continues and self.number == other.number + 1

    def starts_an_episode(self) -> bool:
        return self.number in self._tape.header.shards_that_start_an_episode

    def columns(self, spans: Spans) -> Columns:
        pieces = [self._tape.columns.rows(*span) for span in self._on_tape(spans)]
        return Columns.concatenate([Columns.blank(0), *pieces])

    def frames(self, spans: Spans, to_end: bool = False) -> Iterator[np.ndarray]:
        return self._drawer.frames(self._on_tape(spans), f"Replaying shard {self.number}")

    def probabilities(self, spans: Spans) -> np.ndarray | None:
        if self._tape.probabilities is None:
            return None
        values = np.concatenate([self._tape.probabilities[a:b] for a, b in self._on_tape(spans)])
        return None if np.isnan(values).any() else values

    def _on_tape(self, spans: Spans) -> Spans:
        first = self._tape.first_rows[self.number]
        return [(first + start, first + stop) for start, stop in spans]
