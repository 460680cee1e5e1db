"""The cores and memory that this job was given, which may be far less than the machine's."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")


def cores() -> int:
    """The least of the CPU affinity, the cgroup's quota and the scheduler's variables."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()]
    limits += [math.ceil(int(quota) / int(period)) for quota, period in _cgroup_limits("cpu.max")]
    for variable in ("SLURM_CPUS_PER_TASK", "OMP_NUM_THREADS"):
        if os.environ.get(variable, "").isdecimal():
            limits.append(int(os.environ[variable]))
    return min(filter(None, limits), default=1)


def memory_bytes() -> int:
    limits = [int(limit) for (limit,) in _cgroup_limits("memory.max")]
    return int(min([psutil.virtual_memory().total, *limits]))


def _cgroup_limits(name: str) -> Iterator[list[str]]:
    """The fields of a cgroup v2 limit, wherever our group or one above it sets it."""
    if not _CGROUP_MEMBERSHIP.exists():
        return
    group = Path(_CGROUP_MEMBERSHIP.read_text().rpartition("0::/")[2].strip())
    for folder in (group, *group.parents):
        file = _CGROUP_ROOT / folder / name
        if file.exists() and (fields := file.read_text().split())[0] != "max":
            yield fields
