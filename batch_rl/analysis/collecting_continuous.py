"""`collect` for continuous actions, which go into one file of D4RL's layout."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from batch_rl.analysis.behavior_policies import BehaviorPolicy
from batch_rl.data.importers import array_files
from batch_rl.envs import d4rl, d4rl_recording, gyms
from batch_rl.util import console, seeding
from batch_rl.util.errors import BatchRLError

FORMAT_VERSION = 1  # Of what the file says about its recording.


class Recorded(NamedTuple):
    path: Path
    recording: dict[str, Any]
    time_limit: int


def collect(
    folder: Path,
    game: gyms.Game,
    policies: Sequence[BehaviorPolicy],
    quotas: Sequence[int],
    recording: dict[str, Any],
) -> Recorded:
    """`recording` has the seed and the limits, and is kept in the file.

    A whole D4RL set gets the real file's name, so that a sweep runs on either.
    """
    is_anew = _is_a_whole_set(game, policies, recording)
    name = policies[0].name if is_anew else f"{game.name.replace('/', '_')}_collected.hdf5"
    path = folder / name
    recording = recording | {"format_version": FORMAT_VERSION, "is_recorded_anew": is_anew}
    limit = min(filter(None, [game.time_limit, recording["max_steps_per_episode"]]))
    if path.exists():
        if array_files.recording(path) != recording:
            raise BatchRLError(f"{path} holds other data. Choose another `output_dir`.")
        console.note(f"{path} is recorded already.")
        return Recorded(path, recording, limit)

    if not game.spec.is_vector:
        raise BatchRLError(f"With continuous actions, {game.name}'s observations must be vectors.")
    folder.mkdir(parents=True, exist_ok=True)
    rng, parts = seeding.generator(recording["seed"], seeding.Purpose.COLLECTING), []
    with console.progress("Recording", sum(quotas), "steps") as advance:
        for policy, quota in zip(policies, quotas, strict=True):
            parts.append(
                d4rl_recording.record(
                    game,
                    policy.continuous_actor(game, rng),
                    quota,
                    rng,
                    num_envs=recording["num_envs"],
                    max_episode_steps=limit,
                    on_steps=advance,
                )
            )
    arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    d4rl_recording.write(path, arrays, {array_files.RECORDING: json.dumps(recording)})
    return Recorded(path, recording, limit)


def _is_a_whole_set(
    game: gyms.Game, policies: Sequence[BehaviorPolicy], recording: dict[str, Any]
) -> bool:
    """Whether it has the policy, size and time limit of D4RL's set, so that scores compare."""
    [first, *others] = policies
    if not isinstance(game, d4rl.Task) or others or first.epsilon:
        return False
    if not first.file or first.name != d4rl.FILE_NAMES[game.name]:
        return False
    steps, limit = game.steps_of_one_policy, game.time_limit
    if recording["steps"] == steps and recording["max_steps_per_episode"] >= limit:
        return True
    console.note(
        f"{game.name} has {steps:,} steps, in episodes of up to {limit:,}. This recording differs, "
        "so it gets another name."
    )
    return False
