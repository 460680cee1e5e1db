"""Checks every job before any starts, and finds out how far each has come."""

import contextlib
import dataclasses
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import gin

from batch_rl.continuous import _configure as continuous
from batch_rl.continuous._data import is_other_than
from batch_rl.continuous._job import Job as Continuous
from batch_rl.data.importers import imports, sources
from batch_rl.data.sampling import supply
from batch_rl.data.shards.replay import Replay
from batch_rl.data.subsets import selection
from batch_rl.data.subsets.rules import Share
from batch_rl.experiment import metrics
from batch_rl.experiment.run_folder import RunFolder
from batch_rl.fixed_replay import _configure, _data
from batch_rl.fixed_replay._job import Job as Training
from batch_rl.launch import differences
from batch_rl.sweep.grid import Cell, Config
from batch_rl.util import console
from batch_rl.util.errors import BatchRLError


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    folder: Path
    replay_dir: str | None  # None for the demo.
    cell: Cell
    training: Training | Continuous  # Its settings.

    @property
    def name(self) -> str:
        return self.cell.name

    @property
    def arguments(self) -> list[str]:
        """Of `batch-rl`: the subcommand, and its flags."""
        data = [f"{self.training.data_flag}={self.replay_dir}"] if self.replay_dir else []
        own = [f"--seed={self.cell.seed}", f"--base_dir={self.folder}"]
        return [self.cell.config.command, *self.cell.config.flags, *data, *own]

    @property
    def log(self) -> Path:
        return self.folder / "train.log"

    @property
    def num_iterations(self) -> int:
        return self.training.runner.num_iterations

    def lines(self) -> list[metrics.Line]:
        return metrics.read(RunFolder(self.folder).metrics)


def plan(cells: Sequence[Cell], base_dir: Path, data_dir: str | None) -> list[Job]:
    trainings: dict[tuple[Config, str | None], Training | Continuous] = {}
    accepted: set[tuple[Config, str, str]] = set()
    jobs = []
    with _gin_set_aside(), _each_note_once():
        for cell in cells:
            replay_dir = data_dir and "/".join([data_dir.rstrip("/"), *cell.data])
            is_continuous = cell.config.command == "continuous"
            if (key := (cell.config, replay_dir if is_continuous else None)) not in trainings:
                trainings[key] = configure(cell.config, replay_dir, cell.name, bool(cell.data))
            if isinstance(training := trainings[key], Continuous):
                replay_dir = None if training.demo else str(training.dataset)
            job = Job(base_dir / cell.name, replay_dir, cell, training)
            _check_against_earlier_run(job, accepted)
            jobs.append(job)
    return jobs


def configure(
    config: Config, location: str | None, name: str, names_data: bool = True
) -> Training | Continuous:
    """Without `names_data`, a continuous job's `location` is the folder of D4RL's files."""
    gin.clear_config()
    files: dict[str, Any] = {"gin_files": config.gin_files, "gin_bindings": config.gin_bindings}
    try:
        if config.command == "train":
            return _configure.job_from_flags(
                **files, agent_name=config.agent_name, replay_dir=location
            )
        if names_data or location is None:
            return continuous.job_from_flags(**files, dataset=location)
        job = continuous.job_from_flags(**files, d4rl_folder=Path(location))
        if job.demo:
            raise BatchRLError("--data_dir needs D4RL's names as games, or a datasets axis.")
        return job
    except BatchRLError as error:
        raise BatchRLError(f"{name}: {error.message}") from None


def data_problems(jobs: Sequence[Job]) -> Iterator[str]:
    """Of local folders, whose listing costs nothing."""
    by_place = {
        j.replay_dir: j.training for j in jobs if j.replay_dir and "://" not in j.replay_dir
    }
    for place, training in sorted(by_place.items()):
        if sources.is_one(place):
            continue
        if isinstance(training, Continuous):
            yield f"{place} is no dataset."
            continue
        try:
            Replay(place)
        except BatchRLError as error:
            yield error.message


def _check_against_earlier_run(job: Job, accepted: set[tuple[Config, str, str]]) -> None:
    """Else a finished run of other settings would pass for this job.

    `accepted` remembers the data that was compared, so that it is not read again for each seed.
    """
    folder = RunFolder(job.folder)
    if not (previous := folder.record_to_resume()):
        return
    data, training = previous["data"], job.training
    if isinstance(training, Training) and "shards" in (data or ()):
        training = _completed(training, job.replay_dir, data)
    found = differences.between(training, job.cell.seed, previous)
    advice = differences.advice_for_sweep(found, folder, job.cell.variant)
    folder.refuse_if_any("settings", found.descriptions, advice)
    if job.replay_dir and (key := (job.cell.config, job.replay_dir, str(data))) not in accepted:
        if _is_other_data(training, job.replay_dir, data):
            folder.refuse_if_any("data", [f"it was {data['folder']}, and is now {job.replay_dir}"])
        accepted.add(key)


def _completed(training: Training, replay_dir: str | None, recorded: dict[str, Any]) -> Training:
    """What the bindings leave open, the job takes from its data."""
    asked = training.buffer
    if_gone = Share(recorded["fraction"], recorded["rule"], recorded["seed"])
    held = _share_held(replay_dir, if_gone)
    share = selection.resolve(
        None,
        asked.data_fraction or held.fraction,
        asked.data_rule or held.rule,
        held.seed if asked.data_seed is None else asked.data_seed,
    )
    training = training.with_share(share)
    shape = recorded.get("observation_shape")
    return training.for_observations(shape) if shape else training


def _is_other_data(
    training: Training | Continuous, replay_dir: str, recorded: dict[str, Any]
) -> bool:
    if isinstance(training, Continuous):
        return is_other_than(training, recorded)
    if "shards" not in (recorded or ()):
        return False
    try:
        shards = imports.cached_shards(replay_dir, training.cache_dir)
        if Replay(shards).folder.address == recorded["folder"]:
            return False
    except BatchRLError:  # Finished runs need no data.
        return False
    rows = _data.select(dataclasses.replace(training, replay_dir=replay_dir)).rows
    return not supply.has_the_columns_of(rows, recorded)


def _share_held(replay_dir: str | None, if_gone: Share) -> Share:
    try:
        return Replay(replay_dir).share if replay_dir else Share()
    except BatchRLError:  # Finished runs need no data.
        return if_gone


@contextlib.contextmanager
def _gin_set_aside() -> Iterator[None]:
    """The caller's bindings do not reach the jobs, and are there again afterwards."""
    callers = gin.config_str()
    gin.clear_config()
    try:
        yield
    finally:
        gin.clear_config()
        gin.parse_config(callers)


@contextlib.contextmanager
def _each_note_once() -> Iterator[None]:
    with contextlib.redirect_stderr(io.StringIO()) as notes:
        yield
    for line in dict.fromkeys(notes.getvalue().splitlines()):
        console.note(line)
