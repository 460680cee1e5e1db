"""Parity, speed, a whole iteration and a profile on a GPU, with only JAX, within ten minutes.

The package need not be installed. A step that fails or overruns is named, and the rest still run.
"""

import argparse
import itertools
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

_HERE = Path(__file__).resolve().parent
_ROOT = _HERE.parents[1]
_SECONDS = 570
_REHEARSAL = {"training_steps": 80, "evaluation_steps": 1}
_SHARES = {"parity": 3, "whole iterations": 4, "profile": 1, "speed": 6}  # Of the time left.


def commands(gpu: bool, scratch: str, d3rlpy_python: str) -> dict[str, list[str]]:
    on_gpu = ["--gpu"] * gpu
    schedule = {"num_iterations": 3} | ({} if gpu else _REHEARSAL)
    return {
        "parity": [
            *("-m", "pytest", "-v", "--tb=line", f"--numprocesses={6 if gpu else 2}"),
            "tests/learning/test_parity.py",
            "tests/learning/test_learning.py",
            "tests/experiment/test_trainer.py",
        ],
        "whole iterations": [
            *("-m", "batch_rl", "train", "--gin_files=configs/quantile_pong.gin"),
            *("--replay_dir=tests/samples/recorded/Pong/1", f"--base_dir={scratch}/run"),
            *(f"--gin_bindings=FixedReplayRunner.{k}={v}" for k, v in schedule.items()),
            *["--require_gpu"] * gpu,
        ],
        "profile": [str(_HERE / "hot_spots.py"), *on_gpu],
        "speed": [
            *(
                str(_HERE / "compare.py"),
                "--tasks=atari",
                "--backends=jax",
                "--rounds=1",
                "--seconds=4",
            ),
            *(*on_gpu, f"--d3rlpy_python={d3rlpy_python}"),
        ],
    }


def run(arguments: list[str], environment: dict[str, str], seconds: float | None) -> int:
    """Passes the output on, and says how far apart iterations' lines came."""
    with subprocess.Popen(
        [sys.executable, "-u", *arguments],
        cwd=_ROOT,
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,  # So that the deadline ends its children too.
    ) as process:
        deadline = threading.Timer(seconds or 1e6, os.killpg, (process.pid, signal.SIGKILL))
        deadline.start()
        iteration_ends = []
        try:
            for line in process.stdout or ():
                print(line, end="", flush=True)
                iteration_ends += [time.monotonic()] * line.startswith("Iteration")
        except KeyboardInterrupt:
            os.killpg(process.pid, signal.SIGKILL)
            raise
        finally:
            deadline.cancel()
    # The last evaluation has no training beside it, so it would flatter.
    for before, after in itertools.pairwise(iteration_ends[:-1]):
        print(f"An iteration with its evaluation took {after - before:.1f} s.")
    return process.returncode


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--cpu", action="store_true", help="rehearse: short iterations, no deadline"
    )
    parser.add_argument("--steps", nargs="+", choices=_SHARES, default=list(_SHARES))
    parser.add_argument("--wheels", type=Path, help="a folder from `make wheels`, to install first")
    parser.add_argument("--d3rlpy_python", default=sys.executable)
    flags = parser.parse_args()

    end, failed = time.monotonic() + _SECONDS, []
    with tempfile.TemporaryDirectory() as scratch:
        if flags.wheels:
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps"]
            subprocess.run(
                [*pip, f"--target={scratch}/site", *flags.wheels.glob("*.whl")], check=True
            )
        paths = [str(_ROOT), f"{scratch}/site", os.getenv("PYTHONPATH")]
        steps = commands(not flags.cpu, scratch, flags.d3rlpy_python)
        environment = os.environ | {
            "KERAS_BACKEND": "jax",
            "BATCH_RL_TEST_ON_GPU": "" if flags.cpu else "1",
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "XDG_CACHE_HOME": scratch,
        }
        for i, step in enumerate(flags.steps):
            print(f"\n== {step}", flush=True)
            share = _SHARES[step] / sum(_SHARES[later] for later in flags.steps[i:])
            seconds = None if flags.cpu else max(1.0, share * (end - time.monotonic()))
            if code := run(steps[step], environment, seconds):
                failed.append(step + " (out of time)" * (code == -signal.SIGKILL))
    if failed:
        sys.exit(f"\nFailed: {', '.join(failed)}.")
    print("\nEvery step ran.")


if __name__ == "__main__":
    main()
