"""RL Unplugged's copy of the dataset: each file of whole episodes becomes one shard."""

import io
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from batch_rl import _console
from batch_rl._errors import BatchRLError
from batch_rl.data import preprocessing, shards
from batch_rl.data.columns import PADDING, STACK_SIZE
from batch_rl.data.folders import Folder
from batch_rl.data.manifests import Entry
from batch_rl.data.shard_writer import ShardWriter
from batch_rl.data.tfrecords import Examples

_FILES_IN_A_RUN = (50, 49)  # Carnival, Gravitar and StarGunner have 49.
_USUAL_ROWS = 1_000_000
_FRAME_SHAPE = (84, 84)
_PER_STEP = ("observations", "actions", "clipped_rewards", "discounts")


def file_name(run: int, number: int, count: int = _FILES_IN_A_RUN[0]) -> str:
    return f"run_{run}-{number:05d}-of-{count:05d}"


def find_files(folder: Folder, run: int) -> dict[int, str]:
    """The run's files in a game's folder, by number. Empty if it has none."""
    pattern = re.compile(rf"run_{run}-([0-9]{{5}})-of-([0-9]{{5}})")
    listed = [match for name in sorted(folder.names() or ()) if (match := pattern.fullmatch(name))]
    if not listed:  # Many servers list nothing.
        count = next((n for n in _FILES_IN_A_RUN if folder.has(file_name(run, 0, n))), 0)
        return {number: file_name(run, number, count) for number in range(count)}

    count, *others = {int(match[2]) for match in listed}
    if others:
        raise BatchRLError(f"{folder} has run {run} both in {count} files and in {others[0]}.")
    files = {int(match[1]): match[0] for match in listed}
    if missing := [file_name(run, n, count) for n in range(count) if n not in files]:
        _console.warn(f"{folder} lacks {len(missing)} of {count} files, such as {missing[0]}.")
    return files


def convert(
    folder: Folder,
    name: str,
    fraction: float,
    target: Path,
    number: int,
    on_bytes: Callable[[int], None],
) -> Entry | None:
    """Writes the first `fraction` of a file's rows as a shard, unless they hold no transition."""
    size, reported = folder.size(name), 0
    with (
        folder.open(name) as file,
        shards.naming_damage(folder, name),
        ShardWriter(target, number, _FRAME_SHAPE) as writer,
    ):
        for example in (examples := Examples(file)):
            on_bytes(examples.bytes_used - reported)
            reported = examples.bytes_used
            pictures, actions, rewards, discounts = _steps_of(example)
            rows = writer.num_rows + PADDING + len(actions)
            wanted = _rows_wanted(fraction, size and rows * size / examples.bytes_used)
            if (kept := int(min(rows, wanted)) - writer.num_rows - PADDING) > 0:
                writer.add_episode(
                    _decoded(pictures[:kept]),
                    actions[:kept],
                    rewards[:kept],
                    game_over=discounts[-1] == 0,
                    has_end=kept == len(actions),
                )
            if rows >= wanted:
                break
        if not reported:
            raise ValueError("it holds no episode")
        return writer.finish() if writer.num_rows > STACK_SIZE else None


def _rows_wanted(fraction: float, estimated_rows: float | None) -> float:
    """A file does not say how many rows it has, and counting them would fetch it all."""
    if fraction == 1:
        return math.inf
    if not estimated_rows or _USUAL_ROWS / 2 < estimated_rows < _USUAL_ROWS * 2:
        return round(fraction * _USUAL_ROWS)
    return round(fraction * estimated_rows)


def _steps_of(example: dict[str, list[Any]]) -> tuple[list[bytes], np.ndarray, np.ndarray, Any]:
    lengths = {name: len(example.get(name, ())) for name in _PER_STEP}
    if len(set(lengths.values())) > 1 or 0 in lengths.values():
        raise ValueError(f"an episode's lists have lengths {lengths}")
    pictures, actions, rewards, discounts = (example[name] for name in _PER_STEP)
    try:
        checked = (
            preprocessing.as_actions(actions, None),
            preprocessing.as_column(rewards, "rewards"),
        )
    except BatchRLError as error:
        raise ValueError(error.message) from error
    return pictures, *checked, discounts


def _decoded(pictures: list[bytes]) -> Iterator[np.ndarray]:
    for png in pictures:
        try:
            with Image.open(io.BytesIO(png), formats=["PNG"]) as image:
                if (image.mode, image.size) != ("L", _FRAME_SHAPE):
                    raise ValueError(f"a frame is {image.mode} {image.size}, not 84x84 grey")
                frame = np.asarray(image)
        except (OSError, SyntaxError, TypeError, Image.DecompressionBombError) as error:
            raise ValueError("a frame is no readable PNG") from error
        yield frame[None]
