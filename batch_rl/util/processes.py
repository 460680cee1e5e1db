"""Work on other processes, for code that holds the GIL.

`multiprocessing` would not do: it either forks TensorFlow's threads or runs the user's script
again, and its workers outlive a parent that is killed.
"""

import collections
import contextlib
import functools
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from batch_rl.util.errors import BatchRLError

_Result = TypeVar("_Result")
_TASKS_AHEAD = 3  # For each worker, so that one long task does not leave the others idle.
_SECONDS_KEPT_IDLE = 5.0  # A start takes about a second, and more tasks often follow.
_idle: list["subprocess.Popen[bytes]"] = []
_threads = functools.cache(ThreadPoolExecutor)  # Shared, so that callers share the cores.


def starmap(
    function: Callable[..., _Result], tasks: Iterable[tuple[Any, ...]], num_workers: int
) -> Generator[_Result, None, None]:
    """As `itertools.starmap`. It takes only a few tasks ahead, and one worker is this process."""
    if num_workers == 1:
        yield from (function(*task) for task in tasks)
        return
    waiting: collections.deque[Future[_Result]] = collections.deque()
    try:
        for task in tasks:
            waiting.append(_threads(num_workers).submit(_call, function, task))
            if len(waiting) > _TASKS_AHEAD * num_workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            future.cancel()
        timer = threading.Timer(_SECONDS_KEPT_IDLE, _stop_idle)
        timer.daemon = True
        with contextlib.suppress(RuntimeError):  # No thread starts while Python exits.
            timer.start()


def _call(function: Callable[..., Any], task: tuple[Any, ...]) -> Any:
    worker = _take_idle() or subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
        process_group=0,  # Ctrl-C is for the parent. A worker ends when its pipes close.
    )
    assert worker.stdin and worker.stdout
    try:
        pickle.dump((function, task), worker.stdin)
        worker.stdin.flush()
        result, error = pickle.load(worker.stdout)
    except (BrokenPipeError, EOFError, pickle.UnpicklingError):
        worker.kill()
        raise BatchRLError(f"A worker process ended with exit code {worker.wait()}.") from None
    _idle.append(worker)
    if error:
        raise error
    return result


def _take_idle() -> "subprocess.Popen[bytes] | None":
    with contextlib.suppress(IndexError):  # Another thread may take the last one.
        return _idle.pop()
    return None


def _stop_idle() -> None:
    for worker in iter(_take_idle, None):
        worker.communicate()


def _serve() -> None:
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # So that a library's prints cannot mix with the results.
    outcome: tuple[Any, Exception | None]
    with contextlib.suppress(BrokenPipeError, EOFError, pickle.UnpicklingError):
        while True:
            function, task = pickle.load(sys.stdin.buffer)
            try:
                outcome = function(*task), None
            except Exception as error:
                outcome = None, error
            pickle.dump(outcome, results)
            results.flush()
    os._exit(0)  # Without flushing to a parent that is gone.


if __name__ == "__main__":
    _serve()
