"""`sweep`: takes a grid's unfinished jobs to their end, and reports."""

import collections
import contextlib
import dataclasses
import os
import shlex
import time
from collections.abc import Sequence
from pathlib import Path

from batch_rl.analysis.reports import writing
from batch_rl.sweep import grid, planning, pools, status, timing
from batch_rl.sweep.planning import Task
from batch_rl.sweep.status import Status
from batch_rl.util import console, folders, kinds
from batch_rl.util.errors import BatchRLError

_SECONDS_BETWEEN_LOOKS = 1.0
_MOST_SHOWN = 5


@dataclasses.dataclass(frozen=True)
class Sweep:
    run_folders: list[Path]  # In the order of `index`.
    reports: list[Path]


def sweep(
    file: folders.Location,
    base_dir: folders.Location,
    *,
    data_dir: folders.Location | None = None,
    ray_address: str | None = None,
    cpus_per_job: int | None = None,
    gpus_per_job: float | None = None,
    retries: int = 2,
    dry_run: bool = False,
    estimate: bool = True,
) -> Sweep:
    """Trains what is unfinished of a sweep file's grid, and reports on all of it.

    The arguments are `batch-rl sweep`'s flags, which docs/sweep.md explains.

    Raises:
        BatchRLError: the input is wrong, or some job failed each time. The others have then
            finished, and their report is written.
    """
    retries = kinds.COUNT.check("--retries", retries)
    resources = pools.Resources(
        kinds.optional(kinds.POSITIVE_COUNT).check("--cpus_per_job", cpus_per_job),
        kinds.optional(kinds.PROBABILITY).check("--gpus_per_job", gpus_per_job),
    )
    plan = grid.read(file)
    tasks = _tasks(plan.cells, base_dir, data_dir)
    first = min(task.job.end_of_iteration(0) for task in tasks)
    if min(plan.report_at_updates, default=first) < first:
        raise BatchRLError(f"report_at_updates counts updates, and an iteration has {first:,}.")
    statuses = list(map(Status.of, tasks))
    unfinished = [each for each in statuses if each.state != "finished"]
    _check_data([each.task for each in unfinished], only_warn=dry_run)
    console.report(status.counts(statuses))

    if unfinished:
        pool = (
            pools.LocalPool(resources)
            if ray_address is None
            else pools.RayPool(ray_address, resources)
        )
        with contextlib.closing(pool):
            if not pool.width:
                console.warn("no node has a job's CPUs and GPUs, so the jobs wait for one.")
            if estimate:
                console.report(timing.forecast(unfinished, pool.width, pool.environment))
            if not dry_run:
                _run(statuses, pool, retries)
    if dry_run:
        for i, each in enumerate(statuses):
            command = shlex.join(["batch-rl", *each.task.arguments])
            console.report(f"\n# {i}: {each.task.name}, {each.state}\n{command}")
        return Sweep([task.folder for task in tasks], [])

    console.report("\n".join(status.table(statuses)))
    root = folders.local_path(base_dir, "--base_dir")
    points: list[int | None] = [*plan.report_at_updates] or [None]
    reports = [_report(tasks, root, Path(file).stem, updates) for updates in points]
    if failed := [each for each in statuses if each.state == "failed"]:
        shown = (f"\n  {each.task.log}: {each.failure}" for each in failed[:_MOST_SHOWN])
        raise BatchRLError(f"{len(failed)} job(s) failed. Run again to retry them.{''.join(shown)}")
    return Sweep([task.folder for task in tasks], list(filter(None, reports)))


def arguments_at(
    index: int, file: str, base_dir: folders.Location, data_dir: folders.Location | None
) -> list[str]:
    """Internal. Gives `batch-rl`'s arguments for one job, which a scheduler's array runs."""
    cells = grid.read(file).cells
    if not 0 <= index < len(cells):
        raise BatchRLError(f"--index must be from 0 to {len(cells) - 1}, not {index}.")
    return _tasks([cells[index]], base_dir, data_dir)[0].arguments


def _tasks(
    cells: Sequence[grid.Cell], base_dir: folders.Location, data_dir: folders.Location | None
) -> list[Task]:
    data = None if data_dir is None else os.fspath(data_dir)
    if data is None and any(cell.data not in ((), ("Pong",)) for cell in cells):
        raise BatchRLError(
            "Pass --data_dir, the folder that holds <Game>/<run>/replay_logs, or the datasets."
        )
    if data is not None and "://" not in data:
        data = str(folders.local_path(data, "--data_dir").absolute())
    return planning.plan(cells, folders.local_path(base_dir, "--base_dir").absolute(), data)


def _check_data(tasks: Sequence[Task], only_warn: bool) -> None:
    if found := list(planning.data_problems(tasks)):
        problem = f"{len(found)} data folder(s) cannot be used. {found[0]}"
        if not only_warn:
            raise BatchRLError(problem)
        console.warn(problem)


def _run(statuses: Sequence[Status], pool: pools.Pool, retries: int) -> None:
    queue = collections.deque(each for each in statuses if each.state == "waiting")
    handed_in: dict[Task, Status] = {}
    display = status.Display(statuses)
    while queue or handed_in:
        while queue and pool.has_room:
            each = queue.popleft()
            handed_in[each.task] = each
            each.attempts, each.log_bytes = each.attempts + 1, _size(each.task.log)
            pool.start(each.task)
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        ended = dict(pool.ended())
        for task, each in list(handed_in.items()):
            if task in ended or _size(task.log) > each.log_bytes:
                each.state, each.log_bytes, each.lines = "running", _size(task.log), task.lines()
            if task in ended:
                del handed_in[task]
                each.state = "finished"
            if failure := ended.get(task):
                each.failure = _last_error(task.log) if failure == "exit code 1" else failure
                each.state = "waiting" if each.attempts <= retries else "failed"
                if each.state == "waiting":
                    queue.append(each)
                display.erase()
                console.warn(f"{task.name} failed: {each.failure}")
        display.update()
    display.erase()


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _last_error(log: Path) -> str:
    """Our own message, or else a traceback's last line."""
    attempt = log.read_text(errors="replace").rpartition("\n--- ")[2]
    _, found, message = attempt.rpartition("\nerror: ")
    return " ".join(message.split()) if found else attempt.splitlines()[-1]


def _report(tasks: Sequence[Task], root: Path, title: str, updates: int | None) -> Path | None:
    output = root / ("report" if updates is None else f"report_at_{updates}")
    present = [root / task.name for task in tasks if task.folder.is_dir()]
    try:
        made = writing.report(present, output, updates=updates, title=title)
    except BatchRLError as error:
        console.warn(f"{output} is not written. {error.message.splitlines()[-1]}")
        return None
    console.report(f"\n{made}")
    return made.page
