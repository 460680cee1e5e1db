"""What "1% of the data" means. Under each rule, a smaller share lies within a larger one.

That is what lets a subset stand in for its source at any fraction up to its own.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from batch_rl.util import seeding

# `file_order` is the name of `prefix` where the episodes are not in playing order.
RULES = ("prefix", "episodes", "first", "file_order")


@dataclasses.dataclass(frozen=True)
class Share:
    fraction: float = 1.0  # Always of the original run.
    rule: str = "prefix"
    seed: int = 0  # Only `episodes` uses it.

    @property
    def rows_rule(self) -> str:
        """The rule that picks its rows, whatever their order."""
        return "prefix" if self.rule == "file_order" else self.rule

    def has_the_rows_of(self, other: "Share") -> bool:
        mine, theirs = (dataclasses.replace(s, rule=s.rows_rule) for s in (self, other))
        return mine == theirs

    def labelled(self, in_playing_order: bool) -> "Share":
        """Calls the start of each shard a `prefix` only where that is true."""
        if self.rows_rule != "prefix":
            return self
        is_prefix = in_playing_order or self.fraction == 1
        return dataclasses.replace(self, rule="prefix" if is_prefix else "file_order")

    def __str__(self) -> str:
        if self.fraction == 1:
            return "all rows"
        seed = f", seed {self.seed}" if self.rule == "episodes" else ""
        return f"{100 * self.fraction:g}% of the run (rule: {self.rule}{seed})"


class Ranked(NamedTuple):
    """An episode's rows within one shard. A share keeps it if its rank is below the rows wanted."""

    start: int
    stop: int
    rank: int


def prefix_rows(fraction: float, original_rows: Mapping[int, int]) -> dict[int, int]:
    """How many rows `prefix` keeps from the start of each shard."""
    return {number: round(fraction * rows) for number, rows in original_rows.items()}


def first_rows(fraction: float, original_rows: Mapping[int, int]) -> dict[int, int]:
    """How many rows `first` keeps from the start of each shard."""
    kept, wanted = {}, round(fraction * sum(original_rows.values()))
    for number in sorted(original_rows):
        kept[number] = min(wanted, original_rows[number])
        wanted -= kept[number]
    return kept


def rank_episodes(lengths: Sequence[int], shards: Sequence[int], seed: int) -> np.ndarray:
    """Shuffles each shard's episodes, then deals them out so that all shards give equal shares.

    An episode's rank is the rows dealt before it plus half its own, so a share ends at the
    episode boundary nearest to its rows. The first has rank 0: no share is empty.
    """
    rows, shard_of = np.array(lengths), np.array(shards)
    turn = np.zeros(len(rows))
    for number in np.unique(shard_of).tolist():
        rng = seeding.generator(seed, seeding.Purpose.EPISODES, number)
        order = rng.permutation(np.flatnonzero(shard_of == number))
        # A random point within each episode, so that long ones come early as often as short ones.
        position = np.cumsum(rows[order]) - rng.random() * rows[order]
        turn[order] = position / rows[order].sum()

    order = np.argsort(turn, kind="stable")
    ranks = np.zeros(len(rows), int)
    ranks[order[1:]] = (np.cumsum(rows[order]) - (rows[order] + 1) // 2)[1:]
    return ranks
