"""The data of a continuous job, and whether it suits the job's environment."""

import dataclasses
import shlex
from pathlib import Path

import numpy as np

from batch_rl.data.data_record import DataRecord
from batch_rl.data.downloads import d4rl_datasets
from batch_rl.data.importers import sources
from batch_rl.data.importers.steps import Steps
from batch_rl.envs import d4rl, gyms
from batch_rl.launch.jobs import ContinuousJob
from batch_rl.util import console
from batch_rl.util.errors import BatchRLError

_BINDING = "TransitionDataset.actions_are_normalized"
_SLACK = 1.001  # For rounding.
_MOST_OUTSIDE = 0.01  # A Gaussian policy's tails may have been stored before they were clipped.
_CLEARLY_WIDER = 1.25


@dataclasses.dataclass(frozen=True)
class Data:
    steps: Steps
    bounds: tuple[np.ndarray, np.ndarray]  # Of the environment's actions.
    description: DataRecord

    def actions(self, job: ContinuousJob) -> np.ndarray:
        """The data's actions, scaled so that the bounds are -1 and 1."""
        scaled = _scaled(self.steps.action, self.bounds, job.buffer.actions_are_normalized)
        return scaled.clip(-1, 1) if job.agent.clip_actions else scaled


def _simulator(job: ContinuousJob) -> gyms.Game | None:
    if job.game is None or isinstance(job.game, gyms.Game):
        return job.game
    raise BatchRLError(f"{job.game.name} has no continuous actions.")


def _advice_for_missing_file(job: ContinuousJob) -> str | None:
    path = Path(job.dataset)
    if not isinstance(job.game, d4rl.Task) or path.exists():
        return None
    if path.name != d4rl.FILE_NAMES[job.game.name]:
        return None
    command = f"batch-rl download --dataset={job.game.name}"
    if path.parent != d4rl.folder():
        command += f" --output_dir={shlex.quote(str(path.parent))}"
    return (
        f"The data of {job.game.name} belongs at {job.dataset}. `{command}` fetches it. If you "
        "have it elsewhere, set D4RL_DATASET_DIR to its folder, or name it with --dataset."
    )


def load(job: ContinuousJob) -> Data:
    if problem := _advice_for_missing_file(job):
        raise BatchRLError(problem)
    game, time_limit = _simulator(job), job.buffer.time_limit
    if time_limit is None and game:
        time_limit = game.time_limit
    steps = sources.read_continuous(job.dataset, time_limit)
    bounds = _bounds(job, steps)
    _check_scale(job, steps, bounds)
    description = DataRecord(
        folder=sources.address(job.dataset),
        policy=_label(job, steps),
        format=steps.log.format,
        transitions=int(steps.is_transition.sum()),
        mean_return=float(steps.returns.mean()),
        time_limit=time_limit,
        crc32=steps.checksums,
        published=job.presets,
    )
    if isinstance(job.game, d4rl.Task):
        description.simulator_version = d4rl.SIMULATOR_VERSION
    return Data(steps, bounds, description)


def _label(job: ContinuousJob, steps: Steps) -> str | None:
    """A report keeps datasets apart by it. A D4RL name does that already, for its own file."""
    path = Path(job.dataset)
    if job.game and path.name == d4rl.FILE_NAMES.get(job.game.name):
        if d4rl_datasets.is_genuine(path, job.game.name):
            return None
        console.note(f"{path} is not D4RL's own file of that name, so reports keep it apart.")
        return "not D4RL's file"
    return f"{Path(job.dataset).name} ({sum(steps.checksums.values()) % 16**6:06x})"


def is_other_than(job: ContinuousJob, recorded: DataRecord) -> bool:
    """Whether a run recorded other data. A finished run does not mind if it is gone."""
    if not sources.is_one(job.dataset):
        return False
    return sources.read_continuous(job.dataset, recorded.time_limit).checksums != recorded.crc32


def _scaled(
    actions: np.ndarray, bounds: tuple[np.ndarray, ...], are_normalized: bool | None
) -> np.ndarray:
    low, high = bounds
    return actions if are_normalized else (2 * actions - (high + low)) / (high - low)


def _bounds(job: ContinuousJob, steps: Steps) -> tuple[np.ndarray, np.ndarray]:
    sizes = steps.observation.shape[1], steps.action.shape[1]
    if game := _simulator(job):
        if sizes != (own := (game.spec.state_shape[0], len(game.action_bounds[0]))):
            raise BatchRLError(
                f"{job.dataset} has observations of size {sizes[0]} and actions of size "
                f"{sizes[1]}, but {game.name} has {own[0]} and {own[1]}."
            )
        return game.action_bounds
    if steps.log.bounds:
        return steps.log.bounds
    reach = np.ones(sizes[1], np.float32)
    most = np.abs(steps.action).max(axis=0)
    if job.buffer.actions_are_normalized:
        return -reach, reach
    if most.max() > _SLACK:
        reach = np.maximum(reach, most)
    # Such as a dose, which the policy must never make negative.
    low = np.where(steps.action.min(axis=0) >= 0, 0, -reach)
    high = np.where((steps.action.max(axis=0) <= 0) & (low < 0), 0, reach)
    if (low != -1).any() or (high != 1).any():
        console.note(
            f"With no environment, the actions' bounds are the data's: from {low.min():,.4g} to "
            f"{high.max():,.4g}."
        )
    return low, high


def _check_scale(job: ContinuousJob, steps: Steps, bounds: tuple[np.ndarray, np.ndarray]) -> None:
    actions = _scaled(steps.action, bounds, job.buffer.actions_are_normalized)
    are_normalized, largest = job.buffer.actions_are_normalized, np.abs(steps.action).max()
    outside, widest = np.mean(np.abs(actions) > _SLACK), np.abs(bounds).max()
    has_other_bounds = outside > _MOST_OUTSIDE or widest >= _CLEARLY_WIDER
    if are_normalized is None and largest <= _SLACK and has_other_bounds:
        raise BatchRLError(
            f"The data's actions stay within [-1, 1], but the environment's go from "
            f"{bounds[0].min():g} to {bounds[1].max():g}. Bind {_BINDING} = True if they are "
            "normalised, or False if they are not."
        )
    if outside > _MOST_OUTSIDE:
        limits = "[-1, 1]" if are_normalized else "the environment's bounds"
        fits_otherwise = (np.abs(_scaled(steps.action, bounds, not are_normalized)) <= _SLACK).all()
        message = f"{outside:.0%} of the data's actions lie outside {limits}, up to {largest:,.4g}"
        message += ", and are clipped." if job.agent.clip_actions else "."
        if fits_otherwise:
            message += f" Is {_BINDING} = {not are_normalized} meant?"
        console.warn(message)
