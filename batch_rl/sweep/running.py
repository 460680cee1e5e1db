"""`sweep`: takes a grid's unfinished jobs to their end, and reports."""

import contextlib
import dataclasses
import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from batch_rl import backend
from batch_rl.runs import progress
from batch_rl.runs.run_folder import RunFolder
from batch_rl.sweep import grid, planning, pools, reporting, status, trials
from batch_rl.sweep.planning import Task
from batch_rl.sweep.schedule import Schedule
from batch_rl.sweep.status import Status
from batch_rl.util import builtin, console, folders, kinds
from batch_rl.util.errors import BatchRLError

_MAX_SHOWN = 5


@dataclasses.dataclass(frozen=True)
class Sweep:
    run_folders: list[Path]  # In the order of `index`.
    reports: list[Path]


def sweep(
    file: folders.Location,
    base_dir: folders.Location | None = None,
    *,
    data_dir: folders.Location | None = None,
    ray_address: str | None = None,
    cpus_per_job: int | None = None,
    gpus_per_job: float | None = None,
    seeds_per_job: int = 1,
    retries: int = 2,
    dry_run: bool = False,
    estimate: bool = True,
    require_gpu: bool = False,
    gin_bindings: Sequence[str] = (),
) -> Sweep:
    """Records and trains what is unfinished of a sweep file's grid, and reports on all of it.

    Args:
        file: a sweep file, as in docs/sweep.md.
        base_dir: where the runs go. By default, `runs/<the file's name>`.
        data_dir: where `<Game>/<run>` lie.
        ray_address: runs the jobs on that cluster, and not in local processes.
        cpus_per_job: cores for each job. With fewer, more jobs run at once.
        gpus_per_job: from 0 to 1. 0.5 puts two jobs on each card.
        seeds_per_job: how many seeds of one setting train in one process, as `seeds` does.
        retries: how often a failed job is resumed.
        dry_run: only checks, forecasts, and prints each job's command.
        estimate: whether to forecast the hours.
        require_gpu: a job that finds no GPU fails.
        gin_bindings: for every job that trains, after the file's own.

    Raises:
        BatchRLError: the input is wrong, or some job failed each time. The others have then
            finished, and their report is written.
    """
    retries = kinds.COUNT.check("`retries`", retries)
    seeds_per_job = kinds.POSITIVE_COUNT.check("`seeds_per_job`", seeds_per_job)
    cpus = kinds.optional(kinds.POSITIVE_COUNT).check("`cpus_per_job`", cpus_per_job)
    gpus = kinds.optional(kinds.PROBABILITY).check("`gpus_per_job`", gpus_per_job)
    if require_gpu and gpus == 0:
        raise BatchRLError("`require_gpu` contradicts `gpus_per_job=0`.")
    if require_gpu and gpus is None:  # So that no job is sent to a node without one.
        gpus = 1.0
    if isinstance(gin_bindings, str):
        gin_bindings = [gin_bindings]
    plan, root = grid.read(file, gin_bindings), _root(file, base_dir)
    resources = pools.Resources(cpus or plan.file.cpus_per_job, gpus, plan.file.backend)
    data = _data_dir(plan, plan.cells, root, data_dir)
    # Planning reads the gin files, and a module that they import may start the back end.
    with backend.preferring(plan.file.backend):
        tasks = planning.plan(plan.cells, root.absolute(), data, require_gpu)
        statuses = list(map(Status.of, tasks))
        unfinished = [each for each in statuses if each.state != "finished"]
        recordings = _unfinished_recordings(plan, [each.task for each in unfinished], data)
    first = min(task.job.end_of_iteration(0) for task in tasks)
    if min(plan.file.report_at_updates, default=first) < first:
        raise BatchRLError(f"report_at_updates counts updates, and an iteration has {first:,}.")
    awaited = {each.task.name for each in recordings}
    _check_data([s.task for s in unfinished if awaited.isdisjoint(s.task.cell.data)], dry_run)
    _refuse_stale_starts(statuses)
    console.report(status.counts(statuses))
    if recordings:
        console.report(f"First, {len(recordings)} online run(s) record the data, in {data}.")

    if unfinished:
        pool = (
            pools.LocalPool(resources)
            if ray_address is None
            else pools.RayPool(ray_address, resources)
        )
        with contextlib.closing(pool):
            if not pool.width:
                console.warn("no node has a job's CPUs and GPUs, so the jobs wait for one.")
            if estimate or not dry_run:
                rates = trials.try_out(unfinished, pool.environment, is_timed=estimate)
            if estimate:
                console.report(trials.forecast(unfinished, pool.width, rates))
            if not dry_run:
                progress.note_jobs(root, {task.name: task.num_iterations for task in tasks})
                Schedule(recordings, pool, retries).run()
                _raise_if_any_failed(recordings)
                Schedule(statuses, pool, retries, seeds_per_job).run()
    if dry_run:
        _print_commands(recordings, statuses, resources)
        return Sweep([task.folder for task in tasks], [])

    console.report("\n".join(status.table(statuses)))
    reports = reporting.write(plan, root, title=Path(file).stem)
    _raise_if_any_failed(statuses)
    return Sweep([task.folder for task in tasks], reports)


def job_at(
    index: int,
    file: str,
    base_dir: folders.Location | None,
    data_dir: folders.Location | None,
    *,
    require_gpu: bool = False,
    gin_bindings: Sequence[str] = (),
) -> tuple[list[str], dict[str, str]]:
    """Internal. Gives `batch-rl`'s arguments and environment for one job of a scheduler's array."""
    plan, root = grid.read(file, gin_bindings), _root(file, base_dir)
    if not 0 <= index < len(plan.cells):
        raise BatchRLError(f"`index` must be from 0 to {len(plan.cells) - 1}, not {index}.")
    cells = [plan.cells[index], *(c for c in plan.cells if c.name == plan.cells[index].init_from)]
    data = _data_dir(plan, cells, root, data_dir)
    with backend.preferring(plan.file.backend):
        task, *sources = planning.plan(cells, root.absolute(), data, require_gpu)
        recordings = _unfinished_recordings(plan, [task], data)
    environment = pools.Resources(None, None, plan.file.backend).environment
    for each in recordings:
        command = _command(each.task, environment)
        raise BatchRLError(f"This job's data is not recorded yet. First run: {command}")
    for source in sources:
        if Status.of(source).state != "finished":
            first = plan.cells.index(source.cell)
            raise BatchRLError(f"This job starts from {source.name}. First run `index={first}`.")
    progress.note_jobs(root, {task.name: task.num_iterations}, [cell.name for cell in plan.cells])
    return task.arguments, environment


def _root(file: folders.Location, base_dir: folders.Location | None) -> Path:
    if base_dir is None:
        return Path("runs", Path(file).stem)
    return folders.local_path(base_dir, "`base_dir`")


def _data_dir(
    plan: grid.Grid, cells: Sequence[grid.Cell], root: Path, given: folders.Location | None
) -> str | None:
    given = plan.file.data_dir if given is None else given
    if given is not None:
        is_url = folders.is_address(given)
        return os.fspath(given if is_url else folders.local_path(given, "`data_dir`").absolute())
    if plan.recordings:
        return str(root.absolute() / "data")
    of_demos = [("",), *((game,) for game in builtin.datasets())]
    if any(cell.data not in of_demos for cell in cells):
        raise BatchRLError(
            "Pass `data_dir`, the folder that holds <Game>/<run>/replay_logs, or the datasets."
        )
    return None


def _unfinished_recordings(
    plan: grid.Grid, needed_by: Sequence[Task], data_dir: str | None
) -> list[Status]:
    needed = {place for task in needed_by for place in task.cell.data}
    cells = [cell for data, cell in plan.recordings.items() if data in needed]
    statuses = map(Status.of, planning.plan_recordings(cells, data_dir) if data_dir else [])
    return [each for each in statuses if each.state != "finished"]


def _refuse_stale_starts(statuses: Sequence[Status]) -> None:
    unfinished = {each.task.name for each in statuses if each.state != "finished"}
    for task in (each.task for each in statuses):
        if task.cell.init_from in unfinished and RunFolder(task.folder).record_to_resume():
            raise BatchRLError(
                f"{task.folder} started from {task.cell.init_from}, which is now to train on. Move "
                "that variant's folders away, or choose another `base_dir`."
            )


def _check_data(tasks: Sequence[Task], only_warn: bool) -> None:
    found = list(planning.data_problems(tasks))
    if found:
        problem = f"{len(found)} data folder(s) cannot be used. {found[0]}"
        if not only_warn:
            raise BatchRLError(problem)
        console.warn(problem)


def _print_commands(
    recordings: Sequence[Status], statuses: Sequence[Status], resources: pools.Resources
) -> None:
    headings = [f"first, to record {each.task.name}" for each in recordings]
    headings += [f"{i}: {each.task.name}, {each.state}" for i, each in enumerate(statuses)]
    environment = resources.environment if resources.backend else {}
    for heading, each in zip(headings, [*recordings, *statuses], strict=True):
        console.report(f"\n# {heading}\n{_command(each.task, environment)}")
    places = {place for each in statuses for place in each.task.datasets}
    if any(console.without_passwords(place) != place for place in places):
        console.note("The password of `data_dir` is not shown. Add it to these commands.")


def _command(task: Task, environment: dict[str, str]) -> str:
    variables = [f"{name}={value}" for name, value in environment.items()]
    return shlex.join([*variables, "batch-rl", *task.arguments])


def _raise_if_any_failed(statuses: Sequence[Status]) -> None:
    failed = [each for each in statuses if each.state == "failed"]
    if failed:
        shown = (f"\n  {each.task.log}: {each.failure}" for each in failed[:_MAX_SHOWN])
        raise BatchRLError(f"{len(failed)} job(s) failed. Run again to retry them.{''.join(shown)}")
