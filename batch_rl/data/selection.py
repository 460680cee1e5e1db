"""Chooses the rows to train on. Reads no frames, so mistakes show within seconds."""

import dataclasses
from pathlib import Path

import numpy as np

from batch_rl._errors import BatchRLError
from batch_rl.data import shards
from batch_rl.data.shards import STACK_SIZE, Columns, Shard


@dataclasses.dataclass(frozen=True)
class Part:
    """The rows kept from one shard."""

    shard: Shard
    columns: Columns
    can_start: np.ndarray  # bool: a transition may start at this row

    @property
    def num_rows(self) -> int:
        return len(self.can_start)

    @property
    def num_transitions(self) -> int:
        return int(self.can_start.sum())


@dataclasses.dataclass(frozen=True)
class Selection:
    folder: Path
    parts: list[Part]
    fraction: float
    horizon: int

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return self.parts[0].shard.frame_shape

    @property
    def num_rows(self) -> int:
        return sum(part.num_rows for part in self.parts)

    @property
    def num_transitions(self) -> int:
        return sum(part.num_transitions for part in self.parts)

    @property
    def largest_action(self) -> int:
        return max(int(part.columns.action.max(initial=0)) for part in self.parts)


def select(
    replay_dir: Path,
    *,
    horizon: int = 1,
    fraction: float = 1.0,
    max_rows_per_shard: int | None = None,
    only_shard: int | None = None,
) -> Selection:
    """Keeps the first `fraction` of every shard's rows: the rule of the original code."""
    folder, numbers = shards.find(replay_dir)
    if only_shard is not None:
        if only_shard not in numbers:
            raise BatchRLError(
                f"replay_suffix is {only_shard}, but the shards in {folder} are "
                f"{', '.join(map(str, numbers))}."
            )
        numbers = [only_shard]

    parts: list[Part] = []
    for number in numbers:
        shard = Shard(folder, number)
        if parts and shard.frame_shape != parts[0].shard.frame_shape:
            raise BatchRLError(
                f"Shard {number} in {folder} has frames of shape {shard.frame_shape}, but "
                f"shard {numbers[0]} has {parts[0].shard.frame_shape}."
            )
        count = min(round(fraction * shard.num_rows), max_rows_per_shard or shard.num_rows)
        columns = shard.columns(count)
        parts.append(Part(shard, columns, transition_starts(columns, horizon)))

    selection = Selection(folder, parts, fraction, horizon)
    if selection.num_transitions == 0:
        raise BatchRLError(
            f"The {selection.num_rows} rows kept from {folder} hold no transition, which takes "
            f"{STACK_SIZE + horizon} rows of one shard. Check data_fraction ({fraction:g}), "
            f"replay_capacity and update_horizon ({horizon})."
        )
    return selection


def transition_starts(columns: Columns, horizon: int) -> np.ndarray:
    """Dopamine's `is_valid_transition` for every row at once, except that padding never passes."""
    num_rows = len(columns.terminal)
    can_start = np.zeros(num_rows, bool)
    can_start[STACK_SIZE - 1 : max(0, num_rows - horizon)] = True

    padding_until = -1
    for end in np.flatnonzero(columns.terminal | columns.marked_end).tolist():
        if not columns.terminal[end]:  # A cut: what followed is unknown.
            can_start[max(0, end - horizon + 1) : end + 1] = False
        # The shards that we write also mark the padding after a cut. It ends no episode.
        if columns.terminal[end] or end > padding_until:
            padding_until = end + STACK_SIZE - 1
            can_start[end + 1 : padding_until + 1] = False
    return can_start
