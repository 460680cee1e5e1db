"""What a run holds: the facts that `batch-rl describe` prints."""

import collections
import dataclasses
import statistics
from typing import Any

import numpy as np

from batch_rl.data.shards import episodes
from batch_rl.data.shards.parts import Part
from batch_rl.data.store import memory
from batch_rl.data.subsets.selection import Selection


def describe(rows: Selection) -> dict[str, Any]:
    """Plain data. An episode counts for the shard in which it ends."""
    replay = rows.replay
    counts: collections.Counter[int] = collections.Counter()
    returns: dict[int, list[float]] = collections.defaultdict(list)
    for segment in episodes.segments(episodes.with_seams(rows.parts)):
        number = segment.pieces[-1].part.shard.number
        counts[number] += segment.num_steps > 0
        if segment.is_whole:
            returns[number].append(float(segment.steps().reward.sum(dtype=np.float64)))

    return {
        "folder": replay.folder.address,
        "source": replay.manifest and replay.manifest.source,
        "recording": replay.manifest and replay.manifest.recording,
        "raw_returns": replay.manifest and replay.manifest.returns_of_whole_episodes(),
        **dataclasses.asdict(rows.subset),
        "shards": len(rows.parts),
        "absent_shards": replay.num_absent_shards,
        "rows": rows.num_rows,
        "transitions": rows.num_transitions,
        "episodes": counts.total(),
        "whole_episodes": sum(map(len, returns.values())),
        "frame_shape": list(rows.spec.shape),
        "action_histogram": _action_histogram(rows),
        "returns_are_clipped": rows.rewards_are_clipped,
        "by_shard": [_of_shard(part, counts, returns) for part in rows.parts],
        "raw_frame_bytes": rows.num_rows * rows.spec.frame_bytes,
        "training_memory_bytes": memory.for_training(rows.parts_with_transitions),
        "ignored_files": replay.ignored_names(),
    }


def _action_histogram(rows: Selection) -> list[int]:
    """Over the transitions: padding has actions too."""
    size = rows.own_num_actions
    each = [np.bincount(part.columns.action[part.can_start], minlength=size) for part in rows.parts]
    return list(np.sum(each, axis=0).tolist())


def _of_shard(
    part: Part, counts: collections.Counter[int], returns: dict[int, list[float]]
) -> dict[str, Any]:
    number = part.shard.number
    return {
        "shard": number,
        "rows": part.num_rows,
        "transitions": part.num_transitions,
        "episodes": counts[number],
        "mean_return": statistics.fmean(returns[number]) if returns[number] else None,
        "returns": returns[number],
    }
