"""Where jobs run: in this machine's processes, or on a Ray cluster."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from batch_rl.sweep import worker
from batch_rl.sweep.planning import Job
from batch_rl.util import allocation
from batch_rl.util.errors import BatchRLError

_CPUS_ON_RAY = 4
_PASSED_TO_RAY = ("KERAS_BACKEND", "XDG_CACHE_HOME")


class Share(NamedTuple):
    """Of one job. None leaves it to the pool."""

    cpus: int | None
    gpus: float | None


class Pool(Protocol):
    width: int  # The jobs that can run at once.
    environment: dict[str, str]  # Of a job like those, on this machine.

    @property
    def has_room(self) -> bool: ...

    def start(self, job: Job) -> None: ...

    def ended(self) -> Iterator[tuple[Job, str | None]]:
        """Those since the last call, each with what went wrong, if anything."""

    def close(self) -> None:
        """Stops the jobs that still run."""


class LocalPool:
    def __init__(self, share: Share) -> None:
        cores, cards = allocation.cores(), [] if share.gpus == 0 else _local_gpus()
        if share.gpus and not cards:
            raise BatchRLError(f"--gpus_per_job is {share.gpus:g}, but this machine shows no GPU.")
        # Card by card, so that a few jobs spread over all of them.
        cards = cards * int(1 / (share.gpus or 1) + 1e-9) or [""] * (cores // (share.cpus or cores))
        cards = cards[: max(1, cores // (share.cpus or 1))] or [""]
        threads = str(share.cpus or max(1, cores // len(cards)))
        self._free = [{"CUDA_VISIBLE_DEVICES": card, "OMP_NUM_THREADS": threads} for card in cards]
        self._running: dict[Job, tuple[subprocess.Popen[bytes], dict[str, str]]] = {}
        self.width, self.environment = len(cards), self._free[0]

    @property
    def has_room(self) -> bool:
        return bool(self._free)

    def start(self, job: Job) -> None:
        slot = self._free.pop(0)
        self._running[job] = worker.start(job.arguments, job.log, os.getcwd(), slot), slot

    def ended(self) -> Iterator[tuple[Job, str | None]]:
        for job, (process, slot) in list(self._running.items()):
            if process.poll() is not None:
                process.communicate()
                del self._running[job]
                self._free.append(slot)
                yield job, _failure(process.returncode)

    def close(self) -> None:
        for process, _ in self._running.values():
            process.terminate()
        for process, _ in self._running.values():
            process.communicate()


class RayPool:
    """Ray queues the jobs. Every node needs the package, data and runs at the same paths."""

    has_room = True

    def __init__(self, address: str, share: Share) -> None:
        try:
            import ray
        except ImportError:
            raise BatchRLError("--ray_address needs the ray extra: pip install '.[ray]'.") from None
        if address.strip() in ("", "local"):
            raise BatchRLError("--ray_address must be a running cluster's: host:port, or auto.")
        self._ray, self._connection = ray, contextlib.ExitStack()
        if not ray.is_initialized():
            try:
                ray.init(address, logging_level="ERROR", log_to_driver=False)
            except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
                raise BatchRLError(f"Ray cannot connect to {address}: {error}") from error
            self._connection.callback(ray.shutdown)

        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        most_cpus = int(max(node.get("CPU", 0) for node in nodes))
        cpus = share.cpus or min(_CPUS_ON_RAY, most_cpus) or _CPUS_ON_RAY
        gpus = float(any("GPU" in node for node in nodes)) if share.gpus is None else share.gpus
        self.width = sum(_fitting(node, cpus, gpus) for node in nodes)
        self.environment = {"OMP_NUM_THREADS": str(cpus)}
        self.environment |= {} if gpus else {"CUDA_VISIBLE_DEVICES": ""}
        self.environment |= {
            name: os.environ[name] for name in _PASSED_TO_RAY if name in os.environ
        }
        # The sweep counts and repeats the attempts itself.
        self._task = ray.remote(num_cpus=cpus, num_gpus=gpus, max_retries=0)(_run_to_the_end)
        self._running: dict[Any, Job] = {}

    def start(self, job: Job) -> None:
        self._running[self._task.remote(job.arguments, job.log, os.getcwd(), self.environment)] = (
            job
        )

    def ended(self) -> Iterator[tuple[Job, str | None]]:
        tasks = list(self._running)
        for task in self._ray.wait(tasks, num_returns=len(tasks), timeout=0)[0] if tasks else ():
            try:
                failure = _failure(self._ray.get(task))
            except self._ray.exceptions.RayError as error:
                failure = f"Ray's {type(error).__name__}: {str(error).splitlines()[-1]}"
            yield self._running.pop(task), failure

    def close(self) -> None:
        for task in self._running:
            self._ray.cancel(task)
        self._connection.close()


def _run_to_the_end(
    arguments: Sequence[str], log: Path, working_dir: str, environment: dict[str, str]
) -> int:
    with worker.start(arguments, log, working_dir, environment) as process:
        return process.wait()


def _fitting(node: dict[str, float], cpus: int, gpus: float) -> int:
    by_gpus = node.get("GPU", 0) * int(1 / gpus + 1e-9) if gpus else float("inf")
    return int(min(node.get("CPU", 0) // cpus, by_gpus))


def _failure(code: int) -> str | None:
    if code == 0:
        return None
    return f"killed by signal {-code}" if code < 0 else f"exit code {code}"


def _local_gpus() -> list[str]:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [card for card in visible.split(",") if card.strip() not in ("", "-1")]
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    found = subprocess.run(query, capture_output=True, text=True)
    return [] if found.returncode else found.stdout.split()
