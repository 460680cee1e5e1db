"""One job's process, which never outlives whoever started it."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from batch_rl.runs import run_folder
from batch_rl.util import safe_files

HEADING = "\n--- "  # Begins each attempt in a log.
_SECONDS_FOR_A_PREDECESSOR = 120


def start(
    arguments: Sequence[str], log: Path, working_dir: str, environment: Mapping[str, str]
) -> subprocess.Popen[bytes]:
    """Starts `batch-rl`. When its stdin closes, as on our death, it saves and stops."""
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("ab") as file:
        file.write(time.strftime(f"{HEADING}%Y-%m-%d %H:%M:%S\n").encode())
        file.flush()
        return subprocess.Popen(
            [sys.executable, "-um", "batch_rl.cli._sweep_worker", str(log.parent), *arguments],
            stdin=subprocess.PIPE,
            stdout=file,
            stderr=subprocess.STDOUT,
            cwd=working_dir,
            env=os.environ | dict(environment),
            start_new_session=True,  # Ctrl-C is for the sweep, which would take it for a failure.
        )


def finds_gpu(environment: Mapping[str, str]) -> bool:
    """Whether a job would. It asks in a process of its own, so that this one holds no card."""
    program = "import sys, batch_rl.backend as b; sys.exit(not b.select_device(0).is_gpu)"
    done = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | dict(environment), capture_output=True
    )
    return done.returncode == 0


def take_over(folder: Path) -> None:
    """The new process calls this before it trains in `folder`."""
    threading.Thread(target=_stop_with_the_parent, daemon=True).start()
    _await_predecessor(folder)


def _stop_with_the_parent() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def _await_predecessor(folder: Path) -> None:
    """An attempt whose worker died may still be writing its checkpoint."""
    for _ in range(_SECONDS_FOR_A_PREDECESSOR):
        try:
            return safe_files.lock(folder / run_folder.LOCK, wait=False).close()
        except BlockingIOError:
            time.sleep(1)
