"""Checks every job before any starts, and finds out how far each has come."""

import contextlib
import dataclasses
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast

import gin

from batch_rl.data.data_record import DataRecord
from batch_rl.data.importers import sources
from batch_rl.data.observations import ObservationSpec
from batch_rl.data.sampling import fingerprints
from batch_rl.data.shards import replay
from batch_rl.data.shards.subset_spec import SubsetSpec
from batch_rl.data.subsets import selection
from batch_rl.experiment import metrics, run_folder
from batch_rl.experiment.run_folder import RunFolder
from batch_rl.launch import from_flags, records
from batch_rl.launch.continuous.data import is_other_than
from batch_rl.launch.flags import Flags
from batch_rl.launch.jobs import AnyJob, ContinuousJob, ReplayJob
from batch_rl.launch.replay import data as replay_data
from batch_rl.launch.replay.recipe import with_subset
from batch_rl.sweep.grid import Cell, Config
from batch_rl.util import builtin, console, folders
from batch_rl.util.errors import BatchRLError


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    """A cell of the grid, with its folder, its data and its job."""

    folder: Path
    replay_dir: str | None  # None for the demo, and for a recording.
    cell: Cell
    job: AnyJob
    require_gpu: bool = False

    @property
    def name(self) -> str:
        return self.cell.name

    @property
    def arguments(self) -> list[str]:
        """The subcommand and the flags with which `batch-rl` runs this job."""
        data = [f"{self.job.data_flag}={self.replay_dir}"] if self.replay_dir else []
        own = [f"--seed={self.cell.seed}", f"--base_dir={self.folder}"]
        own += ["--require_gpu"] if self.require_gpu else []
        return [self.cell.config.command, *self.cell.config.flags, *data, *own]

    @property
    def log(self) -> Path:
        return self.folder / run_folder.LOG

    @property
    def num_iterations(self) -> int:
        return self.job.runner.num_iterations

    def lines(self) -> list[metrics.Line]:
        return metrics.read(RunFolder(self.folder).metrics)


def plan(
    cells: Sequence[Cell], base_dir: Path, data_dir: str | None, require_gpu: bool = False
) -> list[Task]:
    jobs: dict[tuple[Config, str | None], AnyJob] = {}
    accepted: set[tuple[Config, str, str]] = set()
    tasks = []
    with _gin_set_aside(), _each_note_once():
        for cell in cells:
            replay_dir = data_dir and _within(data_dir, cell.data)
            is_continuous = cell.config.command == "continuous"
            if (key := (cell.config, replay_dir if is_continuous else None)) not in jobs:
                jobs[key] = configure(cell.config, replay_dir, cell.name, bool(cell.data))
            job = jobs[key]
            if is_continuous:
                replay_dir = None if job.is_demo else job.dataset
            task = Task(base_dir / cell.name, replay_dir, cell, job, require_gpu)
            _check_against_earlier_run(task, accepted)
            tasks.append(task)
    return tasks


def _within(data_dir: str, names: Sequence[str]) -> str:
    if data_dir == builtin.PREFIX:
        return data_dir + "/".join(names)
    return "/".join([data_dir.rstrip("/"), *names])


def plan_recordings(cells: Sequence[Cell], data_dir: str) -> list[Task]:
    """Leaves out those whose folders hold data that was not recorded there, such as a download."""

    def is_ours_or_missing(cell: Cell) -> bool:
        folder = RunFolder(folders.local_path(data_dir, "With [record], --data_dir") / cell.name)
        return folder.has_record or not any(folder.path.glob("**/*.gz"))

    return plan(list(filter(is_ours_or_missing, cells)), Path(data_dir), data_dir=None)


def configure(config: Config, location: str | None, name: str, names_data: bool = True) -> AnyJob:
    """Without `names_data`, a continuous job's `location` is the folder of D4RL's files."""
    gin.clear_config()
    flags = Flags(gin_files=config.gin_files, gin_bindings=config.gin_bindings)
    try:
        if config.command == "train":
            return from_flags.replay_job(flags, location, config.agent_name)
        if config.command == "record":
            return from_flags.online_job(flags, config.agent_name)
        if names_data or location is None:
            return from_flags.continuous_job(flags, location)
        job = from_flags.continuous_job(flags, d4rl_folder=Path(location))
        if job.is_demo:
            raise BatchRLError("--data_dir needs D4RL's names as games, or a datasets axis.")
        return job
    except BatchRLError as error:
        raise BatchRLError(f"{name}: {error.message}") from None


def data_problems(tasks: Sequence[Task]) -> Iterator[str]:
    """Says what is wrong with the data. It looks only at local folders, which costs nothing."""
    by_place = {
        task.replay_dir: task.job
        for task in tasks
        if task.replay_dir and "://" not in task.replay_dir
    }
    for place, job in sorted(by_place.items()):
        if sources.is_one(place):
            continue
        if job.runner.command == "continuous":
            yield f"{place} is not a dataset."
            continue
        try:
            replay.at(place)
        except BatchRLError as error:
            yield error.message


def _check_against_earlier_run(task: Task, accepted: set[tuple[Config, str, str]]) -> None:
    """Refuses a folder whose run had other settings or data, which would pass for this job's.

    `accepted` remembers the data that was compared, so that it is not read again for each seed.
    """
    folder = RunFolder(task.folder)
    if not (previous := folder.record_to_resume()):
        return
    data, job = previous.data, task.job
    if job.runner.command == "train" and data and data.shards:
        job = _completed(cast(ReplayJob, job), task.replay_dir, data)
    records.refuse_another_method(job, task.cell.seed, folder, previous)
    key = task.cell.config, task.replay_dir or "", str(data)
    if task.replay_dir and data and key not in accepted:
        if _is_other_data(job, task.replay_dir, data):
            change = f"{task.replay_dir} holds other data than {data.folder} did"
            folder.refuse_if_any("data", [change])
        accepted.add(key)


def _completed(job: ReplayJob, replay_dir: str | None, recorded: DataRecord) -> ReplayJob:
    """What the bindings leave open, the job takes from its data."""
    asked = job.buffer
    if_gone = SubsetSpec(**recorded.model_dump(include={"fraction", "rule", "seed"}))
    held = _subset_held(replay_dir, if_gone)
    subset = selection.resolve(
        None,
        asked.data_fraction or held.fraction,
        asked.data_rule or held.rule,
        held.seed if asked.data_seed is None else asked.data_seed,
    )
    job = with_subset(job, subset)
    state_shape = recorded.observation_shape
    return job.for_observations(ObservationSpec.of_frames(state_shape[:2])) if state_shape else job


def _is_other_data(job: AnyJob, replay_dir: str, recorded: DataRecord) -> bool:
    if job.runner.command == "continuous":
        return is_other_than(cast(ContinuousJob, job), recorded)
    if not recorded.shards:
        return False
    try:
        at_that_place = dataclasses.replace(cast(ReplayJob, job), dataset=replay_dir)
        data = replay_data.select(at_that_place, recorded.uses_last_steps)
        return not fingerprints.seems_to_be(data.rows, recorded)
    except BatchRLError:  # A finished run needs no data, and an unfinished one will say why.
        return False


def _subset_held(replay_dir: str | None, if_gone: SubsetSpec) -> SubsetSpec:
    try:
        return replay.at(replay_dir).subset if replay_dir else SubsetSpec()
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
