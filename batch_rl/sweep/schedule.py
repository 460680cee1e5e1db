"""Hands jobs to a pool as it has room, watches them, and retries those that fail."""

import dataclasses
import time
from collections.abc import Sequence
from pathlib import Path

from batch_rl.runs import progress
from batch_rl.runs.progress import Progress
from batch_rl.runs.run_folder import RunFolder
from batch_rl.sweep import pools, status, worker
from batch_rl.sweep.planning import Task
from batch_rl.sweep.status import Status
from batch_rl.util import console

_SECONDS_BETWEEN_LOOKS = 1.0


class Schedule:
    def __init__(
        self, statuses: Sequence[Status], pool: pools.Pool, retries: int, seeds_per_job: int = 1
    ) -> None:
        self._pool, self._retries, self._seeds_per_job = pool, retries, seeds_per_job
        self._queue = [each for each in statuses if each.state != "finished"]
        self._by_name = {each.task.name: each for each in statuses}
        self._handed_in: dict[Task, list[Status]] = {}  # By the task that the pool has.
        self._display, self._warned = status.Display(statuses), set[str]()

    def run(self) -> None:
        while self._queue or self._handed_in:
            self._start_ready_jobs()
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            ended = dict(self._pool.ended())
            for task, members in self._handed_in.items():
                for each in members:
                    if task in ended or _size(task.log) > each.log_bytes:
                        self._look_at(each, task.log)
            for task, failure in ended.items():
                self._conclude(task, self._handed_in.pop(task), failure)
            self._display.update()
        self._display.erase()

    def _start_ready_jobs(self) -> None:
        for each in list(self._queue):
            source = self._by_name.get(each.task.cell.init_from or "")
            if source and source.state == "failed":
                self._queue.remove(each)
                each.state, each.failure = "failed", f"it starts from {source.task.name}"
            # It may have left the queue with another seed.
            is_ready = not source or source.state == "finished"
            if is_ready and self._pool.has_room and each in self._queue:
                self._start(each)

    def _start(self, first: Status) -> None:
        """A job that has failed goes on alone, so that it has a log of its own."""
        self._queue.remove(first)
        others = [] if first.attempts or self._seeds_per_job == 1 else self._queue
        others = [s for s in others if not s.attempts and first.task.can_train_with(s.task)]
        others = others[: self._seeds_per_job - 1]
        self._queue = [each for each in self._queue if each not in others]
        task = dataclasses.replace(first.task, other_seeds=tuple(s.task.cell.seed for s in others))
        self._handed_in[task] = [first, *others]
        for each in self._handed_in[task]:
            each.attempts, each.log_bytes = each.attempts + 1, _size(task.log)
        self._pool.start(task)

    def _look_at(self, each: Status, log: Path) -> None:
        each.state, each.log_bytes, each.lines = "running", _size(log), each.task.lines()
        for warning in RunFolder(each.task.folder).warnings():
            if warning not in self._warned:  # Most jobs of a grid give the same ones.
                self._warned.add(warning)
                self._display.erase()
                console.warn(f"{each.task.name}: {warning}")

    def _conclude(self, task: Task, members: Sequence[Status], failure: str | None) -> None:
        for each in members[1:]:  # Their shared process wrote only to the first one's log.
            each.task.folder.mkdir(parents=True, exist_ok=True)
            with each.task.log.open("a") as log:
                log.write(worker.HEADING + _last_attempt(task.log))
        for each in members:
            # One seed's divergence fails the process, though the others finish.
            if not failure or (task.other_seeds and len(each.lines) >= task.num_iterations):
                each.state = "finished"
                continue
            each.failure = _last_error(task.log) if failure == "exit code 1" else failure
            each.state = "waiting" if each.attempts <= self._retries else "failed"
            if each.state == "waiting":
                self._queue.append(each)
            elif not Progress.read(each.task.folder).failure:
                progress.note_failure(each.task.folder, each.failure)
            self._display.erase()
            console.warn(f"{each.task.name} failed: {each.failure}")


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _last_attempt(log: Path) -> str:
    return log.read_text(errors="replace").rpartition(worker.HEADING)[2]


def _last_error(log: Path) -> str:
    """Our own message, or else the last exception. JAX and gin add lines after that."""
    _, has_traceback, rest = _last_attempt(log).rpartition("\nTraceback (most recent call last):\n")
    if "\nerror: " in rest:
        return " ".join(rest.rpartition("\nerror: ")[2].split())
    lines = [line for line in rest.splitlines() if line[:1].strip()]  # Frames are indented.
    return lines[0 if has_traceback else -1] if lines else "exit code 1"
