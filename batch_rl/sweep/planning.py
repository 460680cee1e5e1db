"""Checks every job before any starts, and finds out how far each has come."""

import contextlib
import csv
import dataclasses
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast

import gin

from batch_rl.data.data_record import DataRecord
from batch_rl.data.importers import sources
from batch_rl.data.observations import ObservationSpec
from batch_rl.data.shards import replay
from batch_rl.data.subsets import selection
from batch_rl.runs import metrics, run_folder
from batch_rl.runs.run_folder import RunFolder
from batch_rl.sweep.grid import Cell, Config
from batch_rl.training import from_gin, records
from batch_rl.training.jobs import AnyJob, OfflineJob
from batch_rl.training.offline.recipe import OfflineRecipe, completed
from batch_rl.util import builtin, console, folders
from batch_rl.util.errors import BatchRLError


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    """A cell of the grid, with its folder, its data and its job."""

    folder: Path
    datasets: tuple[str, ...]  # Empty for the demo, and for a recording.
    cell: Cell
    job: AnyJob
    require_gpu: bool = False
    other_seeds: tuple[int, ...] = ()  # Of the tasks that train in its process, and share its log.

    @property
    def name(self) -> str:
        return self.cell.name

    @property
    def arguments(self) -> list[str]:
        """The subcommand and the flags with which `batch-rl` runs this job."""
        flag = "dataset" if self.cell.config.command == "continuous" else "replay_dir"
        data = [f"--{flag}={place}" for place in self.datasets]
        if len(data) > 1:
            row = io.StringIO()
            csv.writer(row, lineterminator="").writerow(self.datasets)  # A path may have a comma.
            data = [f"--{flag}s={row.getvalue()}"]
        if self.job.init_checkpoint_dir:
            data.append(f"--init_checkpoint_dir={self.job.init_checkpoint_dir}")
        own = [f"--seed={self.cell.seed}", f"--base_dir={self.folder}"]
        if self.other_seeds:
            seeds = ",".join(map(str, (self.cell.seed, *self.other_seeds)))
            own = [f"--seeds={seeds}", f"--base_dir={self.folder.parent}"]
        own += ["--require_gpu"] if self.require_gpu else []
        return [self.cell.config.command, *self.cell.config.flags, *data, *own]

    def can_train_with(self, other: "Task") -> bool:
        """Whether they differ only in the seed, and lie where `seeds` would put them."""
        return self.job == other.job and all(
            task.folder == self.folder.parent / f"seed_{task.cell.seed}" for task in (self, other)
        )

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
    jobs: dict[tuple[Config, tuple[str, ...]], AnyJob] = {}
    resolved: dict[object, OfflineRecipe | None] = {}
    tasks = []
    with _gin_set_aside(), _each_note_once():
        for cell in cells:
            datasets = tuple(_within(data_dir, each) for each in cell.data) if data_dir else ()
            is_continuous = cell.config.command == "continuous"
            key = cell.config, datasets if is_continuous else ()
            if key not in jobs:
                jobs[key] = configure(cell.config, datasets, cell.name, any(cell.data))
            job = jobs[key]
            if is_continuous:
                datasets = () if job.is_demo else job.datasets
            elif datasets:
                job = dataclasses.replace(job, datasets=datasets)
            if cell.init_from:
                job = dataclasses.replace(job, init_checkpoint_dir=str(base_dir / cell.init_from))
            task = Task(base_dir / cell.name, datasets, cell, job, require_gpu)
            _check_against_earlier_run(task, resolved)
            tasks.append(task)
    return tasks


def _within(data_dir: str, name: str) -> str:
    if data_dir == builtin.PREFIX:
        return data_dir + name
    return f"{data_dir.rstrip('/')}/{name}".removesuffix("/")


def plan_recordings(cells: Sequence[Cell], data_dir: str) -> list[Task]:
    """Leaves out those whose folders hold data that was not recorded there, such as a download."""

    def is_ours_or_missing(cell: Cell) -> bool:
        folder = RunFolder(folders.local_path(data_dir, "With [record], `data_dir`") / cell.name)
        return folder.has_record or not any(folder.path.glob("**/*.gz"))

    return plan(list(filter(is_ours_or_missing, cells)), Path(data_dir), data_dir=None)


def configure(
    config: Config, datasets: Sequence[str], name: str, names_data: bool = True
) -> AnyJob:
    """Without `names_data`, a continuous job's one dataset is the folder of D4RL's files."""
    gin.clear_config()
    request = from_gin.Request(
        gin_files=config.gin_files,
        gin_bindings=config.gin_bindings,
        agent_name=config.agent_name,
        datasets=tuple(datasets),
    )
    try:
        if config.command == "train":
            return from_gin.replay_job(request)
        if config.command == "record":
            return from_gin.online_job(request)
        if names_data or not datasets:
            return from_gin.continuous_job(request)
        job = from_gin.continuous_job(
            dataclasses.replace(request, datasets=()), (), Path(datasets[0])
        )
        if job.is_demo:
            raise BatchRLError("`data_dir` needs D4RL's names as games, or a datasets axis.")
        return job
    except BatchRLError as error:
        raise BatchRLError(f"{name}: {error.message}") from None


def data_problems(tasks: Sequence[Task]) -> Iterator[str]:
    """Says what is wrong with the data. It looks only at local folders, which costs nothing."""
    by_place = {place: task.job for task in tasks for place in task.datasets if "://" not in place}
    for place, job in sorted(by_place.items()):
        if sources.is_importable(place):
            continue
        if job.runner.command == "continuous":
            yield f"{place} is not a dataset."
            continue
        try:
            replay.at(place)
        except BatchRLError as error:
            yield error.message


def _check_against_earlier_run(task: Task, resolved: dict[object, OfflineRecipe | None]) -> None:
    """Refuses a folder whose run had other settings or data, which would pass for this job's.

    `resolved` holds the last job's data, so that it is not read again for each seed.
    """
    folder, job = RunFolder(task.folder), cast(OfflineJob, task.job)
    previous = folder.record_to_resume()
    if not previous:
        return
    recipe, key = None, (task.cell.config, task.datasets)
    if previous.data:
        if key not in resolved:
            resolved.clear()
            resolved[key] = _resolved(job)
        recipe = resolved[key]
        job = recipe.job if recipe else _as_recorded(job, previous.data, previous.game)
    records.refuse_another_method(job, task.cell.seed, folder, previous)
    if recipe and previous.data and recipe.data.compare(previous.data, recipe.data.quick_record()):
        change = f"{job.datasets[0]} holds other data than {previous.data.folder} did"
        folder.refuse_if_any("data", [change])


def _resolved(job: OfflineJob) -> OfflineRecipe | None:
    try:
        with console.quiet(True):
            return OfflineRecipe(job)
    except BatchRLError:  # A finished run needs no data, and an unfinished one will say why.
        return None


def _as_recorded(job: OfflineJob, data: DataRecord, game: str | None) -> OfflineJob:
    """Without its data, the job takes from the record what its bindings leave open."""
    if game and not job.game:
        job = job.in_game(game)
    asked, shape = job.buffer, data.observation_shape
    seed = data.seed if asked.data_seed is None else asked.data_seed
    subset = selection.resolve(
        None, asked.data_fraction or data.fraction, asked.data_rule or data.rule, seed
    )
    return completed(job, subset, ObservationSpec.of_frames(shape[:2]) if shape else None)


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
