"""Moves rewards to the steps that earned them.

A shard's row t holds the reward that followed action t. RL Unplugged's files hold it in row t - 1.
"""

from pathlib import Path

import numpy as np

from batch_rl.data.shards import episodes, shard_files
from batch_rl.data.shards.manifests import Alignment, Manifest
from batch_rl.data.shards.parts import Part
from batch_rl.data.shards.shard_files import Shard
from batch_rl.data.writing import shard_writer
from batch_rl.util import console, safe_files
from batch_rl.util.folders import LocalFolder


def aligned(rewards: np.ndarray, offset: int) -> np.ndarray:
    """One episode's rewards, given that step t's is stored at t + `offset`.

    A step whose reward lies outside the episode gets 0.
    """
    stored_at = np.arange(len(rewards)) + offset
    is_stored = (stored_at >= 0) & (stored_at < len(rewards))
    moved = np.zeros_like(rewards)
    moved[is_stored] = rewards[stored_at[is_stored]]
    return moved


def mend(folder: Path, manifest: Manifest, alignment: Alignment) -> None:
    """Aligns the rewards of shards that were written without it, and updates `manifest`.

    The new files get their names only after the manifest lists them. So after a kill at any moment,
    `finish_mending` leaves either all the old rewards or all the new ones.
    """
    console.note(f"Aligning the rewards of {len(manifest.shards)} shard(s), in place.")
    for number, entry in manifest.shards.items():
        staged = _staged_path(folder, number)
        rewards = _aligned_column(whole_shard(folder, number), alignment.source_offset)
        shard_writer.write_column(staged, rewards)
        entry.sha256[shard_files.file_name(shard_files.REWARD, number)] = safe_files.sha256(staged)
    manifest.reward_offset, manifest.alignment = 0, alignment
    manifest.write(folder)
    finish_mending(folder, manifest)


def finish_mending(folder: Path, manifest: Manifest) -> None:
    """Gives the files that `mend` staged their names, if the manifest lists them."""
    for number, entry in manifest.shards.items():
        staged, name = (
            _staged_path(folder, number),
            shard_files.file_name(shard_files.REWARD, number),
        )
        if staged.exists() and safe_files.sha256(staged) == entry.sha256[name]:
            staged.replace(folder / name)
        staged.unlink(missing_ok=True)


def whole_shard(folder: Path, number: int) -> Part:
    """All the rows of a shard that `download` or `subset` wrote."""
    shard = Shard(LocalFolder(folder), number, (*shard_files.REQUIRED, shard_files.EPISODE_ENDS))
    return Part(shard, [(0, shard.num_rows)])


def _aligned_column(part: Part, offset: int) -> np.ndarray:
    column = np.zeros(part.num_rows + 1, np.float32)  # The last row is the cursor's.
    for segment in episodes.segments([part]):
        stop = segment.pieces[0].stop
        steps = slice(stop - segment.num_steps, stop)
        column[steps] = aligned(part.columns.reward[steps], offset)
    return column


def _staged_path(folder: Path, number: int) -> Path:
    return folder / f".aligned_rewards.{number}"
