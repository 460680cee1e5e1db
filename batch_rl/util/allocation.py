"""The cores and memory that this job was given, which may be far less than the machine's."""

import math
import os
import resource
from collections.abc import Iterator
from pathlib import Path

import psutil

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")


def cores() -> int:
    """The least of the CPU affinity, the cgroup's quota and the scheduler's variables."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()]
    quotas = [
        *_cgroup_limits("", "cpu.max"),
        *_cgroup_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    limits += [math.ceil(quota / period) for quota, period in quotas]
    for variable in ("SLURM_CPUS_PER_TASK", "OMP_NUM_THREADS"):
        if os.environ.get(variable, "").isdecimal():
            limits.append(int(os.environ[variable]))
    return min(filter(None, limits), default=1)


def memory_bytes() -> int:
    """The least of the machine's, the cgroup's limit and `ulimit`'s."""
    limits = [*_cgroup_limits("", "memory.max"), *_cgroup_limits("memory", "memory.limit_in_bytes")]
    ulimits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    limits += [[limit] for limit in ulimits if limit != resource.RLIM_INFINITY]
    return int(min([psutil.virtual_memory().total, *(limit for (limit,) in limits)]))


def _cgroup_limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in those files, wherever our group or one above it sets a limit.

    `controller` is that of cgroup v1, or '' for v2.
    """
    lines = _CGROUP_MEMBERSHIP.read_text().splitlines() if _CGROUP_MEMBERSHIP.exists() else []
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if controller not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            files = [_CGROUP_ROOT / controller / folder / name for name in names]
            fields = [field for f in files if f.exists() for field in f.read_text().split()]
            if fields and fields[0] not in ("max", "-1"):
                yield list(map(int, fields))
