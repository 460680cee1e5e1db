"""Which part of a run some data is. `subsets/rules.py` turns that into rows."""

import dataclasses

# `file_order` is the name of `prefix` where the episodes are not in playing order.
RULES = ("prefix", "episodes", "first", "file_order", "best")


@dataclasses.dataclass(frozen=True)
class SubsetSpec:
    fraction: float = 1.0  # Always of the original run.
    rule: str = "prefix"
    seed: int = 0  # Only `episodes` uses it.

    @property
    def rows_rule(self) -> str:
        """The rule that picks its rows, whatever their order."""
        return "prefix" if self.rule == "file_order" else self.rule

    @property
    def ranks_episodes(self) -> bool:
        return self.rule in ("episodes", "best")

    def has_the_rows_of(self, other: "SubsetSpec") -> bool:
        mine, theirs = (dataclasses.replace(s, rule=s.rows_rule) for s in (self, other))
        return mine == theirs

    def labelled(self, in_playing_order: bool) -> "SubsetSpec":
        """Calls the start of each shard a `prefix` only where that is true."""
        if self.rows_rule != "prefix":
            return self
        is_prefix = in_playing_order or self.fraction == 1
        return dataclasses.replace(self, rule="prefix" if is_prefix else "file_order")

    def in_words(self, num_absent_shards: int) -> str:
        if not num_absent_shards:
            return str(self)
        amount = self if self.fraction < 1 else "the run"
        return f"{amount} without {num_absent_shards} of its shards"

    def __str__(self) -> str:
        if self.fraction == 1:
            return "all rows"
        seed = f", seed {self.seed}" if self.rule == "episodes" else ""
        return f"{100 * self.fraction:g}% of the run (rule: {self.rule}{seed})"
