"""A job's data with continuous actions, and whether it suits the job's environment."""

import dataclasses
import shlex
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from batch_rl.data.data_record import RECORDED_ANEW, DataRecord
from batch_rl.data.downloads import d4rl_datasets
from batch_rl.data.importers import sources
from batch_rl.data.importers.continuous_steps import ContinuousSteps
from batch_rl.data.importers.logs import Log
from batch_rl.data.observations import ObservationSpec
from batch_rl.data.sampling.loaders import Loader
from batch_rl.data.subsets import selection
from batch_rl.envs import d4rl, gyms
from batch_rl.learning.data_spec import DataSpec
from batch_rl.training.jobs import ContinuousJob
from batch_rl.training.offline.data import Source, weighted
from batch_rl.util import console
from batch_rl.util.errors import BatchRLError

_BINDING = "TransitionDataset.actions_are_normalized"
_SLACK = 1.001  # For rounding.
_MAX_OUTSIDE = 0.01  # A Gaussian policy's tails may have been stored before they were clipped.
_CLEARLY_WIDER = 1.25

Bounds = tuple[np.ndarray, np.ndarray]


class ContinuousData:
    """A `Data`."""

    def __init__(self, job: ContinuousJob) -> None:
        self._job, buffer = job, job.buffer
        if len(set(map(sources.address, job.datasets))) < len(job.datasets):
            raise BatchRLError("`datasets` names one dataset twice. Use data_weights.")
        self.environment, self.games = job.environment, [job.game] if job.game else []
        self.subset = selection.resolve(
            None, buffer.data_fraction, buffer.data_rule, buffer.data_seed
        )
        parts, self._records, logs = zip(*map(self._read, job.datasets), strict=True)
        _check_sizes(job, parts)
        if len({log.table for log in logs}) > 1:
            raise BatchRLError("`datasets` are tables of different columns, and cannot be mixed.")
        self._steps = ContinuousSteps.concatenate(parts)
        self.sources = [
            Source(
                f"{place} ({_kind(record)})",
                record.transitions,
                p.reward.min(),
                p.reward.max(),
            )
            for place, p, record in zip(job.datasets, parts, self._records, strict=True)
        ]
        low, high = _bounds(job, self._steps.action, logs)
        _check_scale(job, self._steps.action, (low, high), logs)
        self._own_bounds = tuple(low.tolist()), tuple(high.tolist())
        observations = ObservationSpec.of_frames(self._steps.observation.shape[1:])
        unit = job.agent.reward_unit(self._steps.whole_returns())
        self.spec = DataSpec(observations, 0, *self._own_bounds, logs[0].table, reward_unit=unit)

    def describe(self) -> str:
        returns = self._steps.returns
        mean = f"whose mean return is {returns.mean():,.1f}"
        return f"{self.subset}, in {len(returns):,} episode(s), {mean}"

    def load(self) -> tuple[Loader, DataRecord]:
        """The learner gets the actions scaled, so that the spec's bounds are -1 and 1."""
        job = self._job
        if job.game and job.runner.evaluation_steps and d4rl.references(job.game.name):
            console.warn(d4rl.version_warning(job.game.name))
        low, high = np.array([self.spec.action_low, self.spec.action_high], np.float32)
        action = _scaled(self._steps.action, (low, high), job.buffer.actions_are_normalized)
        are_borrowed = self._own_bounds != (self.spec.action_low, self.spec.action_high)
        if are_borrowed and np.mean(np.abs(action) > _SLACK) > _MAX_OUTSIDE:
            raise BatchRLError(
                f"The weights are for actions from {low} to {high}, and the data's lie beyond. "
                "Start from random weights."
            )
        action = action.clip(-1, 1) if job.agent.clip_actions else action
        dataset = dataclasses.replace(self._steps, action=action).dataset(job.agent.gamma)
        sizes = [source.num_transitions for source in self.sources]
        loader = weighted(dataset, job.buffer, lambda: self._steps.transitions(sizes))
        return loader, self.quick_record()

    def quick_record(self) -> DataRecord:
        record = DataRecord.of_mixture(self._records)
        return record.model_copy(update={"mean_return": None}) if record.mixed_with else record

    def compare(self, recorded: DataRecord, now: DataRecord) -> list[str]:
        return recorded.differences(now)

    def _read(self, place: str) -> tuple[ContinuousSteps, DataRecord, Log]:
        job, simulator, time_limit = self._job, _simulator(self._job), self._job.buffer.time_limit
        problem = _advice_for_missing_file(job, Path(place))
        if problem:
            raise BatchRLError(problem)
        if time_limit is None and simulator:
            time_limit = simulator.time_limit
        logged = sources.read_continuous(place, time_limit)
        whole = ContinuousSteps.of(logged)
        is_kept = whole.is_in(self.subset)
        steps, returns = whole.take(is_kept), whole.returns[is_kept[whole.is_last]]
        if not steps.is_transition.any():
            raise BatchRLError(f"{self.subset} of {place} holds no transition. Ask for more.")
        record = DataRecord(
            folder=sources.address(place),
            policy=_label(job, Path(place), logged.log, whole),
            format=logged.log.layout.name,
            transitions=int(steps.is_transition.sum()),
            mean_return=float(returns.mean()) if len(returns) else None,
            time_limit=time_limit,
            crc32=steps.checksums,
            published=job.presets,
            **dataclasses.asdict(self.subset),
        )
        if isinstance(job.game, d4rl.Task):
            record.simulator_version = d4rl.SIMULATOR_VERSION
        return steps, record, logged.log


def _simulator(job: ContinuousJob) -> gyms.Game | None:
    if job.game is None or isinstance(job.game, gyms.Game):
        return job.game
    raise BatchRLError(f"{job.game.name} has no continuous actions.")


def _advice_for_missing_file(job: ContinuousJob, path: Path) -> str | None:
    if not isinstance(job.game, d4rl.Task) or path.exists():
        return None
    if path.name != d4rl.FILE_NAMES[job.game.name]:
        return None
    command = f"batch-rl download --dataset={job.game.name}"
    if path.parent != d4rl.folder():
        command += f" --output_dir={shlex.quote(str(path.parent))}"
    return (
        f"The data of {job.game.name} belongs at {path}. `{command}` fetches it. If you "
        "have it elsewhere, set D4RL_DATASET_DIR to its folder, or name it with `dataset`."
    )


def _label(job: ContinuousJob, path: Path, log: Log, steps: ContinuousSteps) -> str | None:
    """A report keeps datasets apart by it. A D4RL name does that already, for its own file."""
    if job.game and path.name == d4rl.FILE_NAMES.get(job.game.name):
        if d4rl_datasets.is_genuine(path, job.game.name):
            return None
        if log.recording.get("is_recorded_anew"):
            return RECORDED_ANEW
        console.note(f"{path} is not D4RL's own file of that name, so reports keep it apart.")
        return "not D4RL's file"
    return f"{path.name} ({sum(steps.checksums.values()) % 16**6:06x})"


def _kind(record: DataRecord) -> str | None:
    return record.policy if record.policy == RECORDED_ANEW else record.format


def _scaled(actions: np.ndarray, bounds: Bounds, are_normalized: bool | None) -> np.ndarray:
    low, high = bounds
    return actions if are_normalized else (2 * actions - (high + low)) / (high - low)


def _check_sizes(job: ContinuousJob, parts: Sequence[ContinuousSteps]) -> None:
    sizes = [(steps.observation.shape[1], steps.action.shape[1]) for steps in parts]
    owner, wanted, game = job.datasets[0], sizes[0], _simulator(job)
    if game:
        owner, wanted = game.name, (game.spec.state_shape[0], len(game.action_bounds[0]))
    for place, own in zip(job.datasets, sizes, strict=True):
        if own != wanted:
            raise BatchRLError(
                f"{place} has observations of size {own[0]} and actions of size {own[1]}, but "
                f"{owner} has {wanted[0]} and {wanted[1]}."
            )


def _bounds(job: ContinuousJob, action: np.ndarray, logs: Sequence[Log]) -> Bounds:
    """The environment's, or else the widest that the files state, or else the actions' own."""
    game, stated = _simulator(job), [log.bounds for log in logs if log.bounds]
    if game:
        return game.action_bounds
    if len(stated) == len(logs):
        return np.min(stated, axis=(0, 1)), np.max(stated, axis=(0, 1))
    if logs[0].table:  # Amounts, such as doses, stay within those that were logged.
        low, high = action.min(axis=0), action.max(axis=0)
        return low, np.where(high > low, high, low + np.abs(low) / 1000 + 1e-6)
    reach = np.ones(action.shape[1], np.float32)
    most = np.abs(action).max(axis=0)
    if job.buffer.actions_are_normalized:
        return -reach, reach
    if most.max() > _SLACK:
        reach = np.maximum(reach, most)
    # Such as a dose, which the policy must never make negative.
    low = np.where(action.min(axis=0) >= 0, 0, -reach)
    high = np.where((action.max(axis=0) <= 0) & (low < 0), 0, reach)
    if (low != -1).any() or (high != 1).any():
        console.note(
            f"With no environment, the actions' bounds are the data's: from {low.min():,.4g} to "
            f"{high.max():,.4g}."
        )
    return low, high


def _check_scale(
    job: ContinuousJob, action: np.ndarray, bounds: Bounds, logs: Sequence[Log]
) -> None:
    actions = _scaled(action, bounds, job.buffer.actions_are_normalized)
    are_normalized, largest = job.buffer.actions_are_normalized, np.abs(action).max()
    outside, widest = np.mean(np.abs(actions) > _SLACK), np.abs(bounds).max()
    has_other_bounds = outside > _MAX_OUTSIDE or widest >= _CLEARLY_WIDER
    collected = [place for place, log in zip(job.datasets, logs, strict=True) if log.recording]
    if (
        collected
        and are_normalized
        and not np.allclose(action, _scaled(action, bounds, False), atol=1e-6)
    ):
        raise BatchRLError(
            f"`collect` wrote {collected[0]} in the environment's units. Bind {_BINDING} = False."
        )
    is_known = are_normalized is not None or len(collected) == len(job.datasets)
    if not is_known and largest <= _SLACK and has_other_bounds:
        raise BatchRLError(
            f"The data's actions stay within [-1, 1], but the environment's go from "
            f"{bounds[0].min():g} to {bounds[1].max():g}. Bind {_BINDING} = True if they are "
            "normalised, or False if they are not."
        )
    if outside > _MAX_OUTSIDE:
        limits = "[-1, 1]" if are_normalized else "the environment's bounds"
        fits_otherwise = (np.abs(_scaled(action, bounds, not are_normalized)) <= _SLACK).all()
        message = f"{outside:.0%} of the data's actions lie outside {limits}, up to {largest:,.4g}"
        message += ", and are clipped." if job.agent.clip_actions else "."
        if fits_otherwise:
            message += f" Is {_BINDING} = {not are_normalized} meant?"
        console.warn(message)
