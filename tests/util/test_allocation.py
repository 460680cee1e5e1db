"""A job's share of the machine."""

import os
import subprocess
import sys

import pytest

from batch_rl import BatchRLError, backend
from batch_rl.util import allocation


@pytest.fixture
def cgroup(tmp_path, monkeypatch):
    """A step of a job, on a machine with 64 cores."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(allocation, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(allocation, "_CGROUP_MEMBERSHIP", tmp_path / "membership")
    for variable in ("SLURM_CPUS_PER_TASK", "OMP_NUM_THREADS"):
        monkeypatch.delenv(variable, raising=False)
    (tmp_path / "membership").write_text("0::/job/step\n")
    (step := tmp_path / "job/step").mkdir(parents=True)
    (step / "cpu.max").write_text("max 100000\n")
    (step / "memory.max").write_text("max\n")
    return step


def test_the_tightest_limit_on_cores_holds(cgroup, monkeypatch):
    assert allocation.cores() == 64
    (cgroup.parent / "cpu.max").write_text("750000 100000\n")
    assert allocation.cores() == 8
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "12")
    assert allocation.cores() == 8
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert allocation.cores() == 3


def test_the_jobs_memory_limit_holds_for_its_steps(cgroup):
    (cgroup.parent / "memory.max").write_text("123456\n")
    assert allocation.memory_bytes() == 123456


def test_the_limits_of_cgroup_v1(cgroup, tmp_path):
    (tmp_path / "membership").write_text("5:memory:/job/step\n3:cpu,cpuacct:/job\n")
    for name, number in [
        ("memory/job/memory.limit_in_bytes", 123456),
        ("memory/job/step/memory.limit_in_bytes", 2**63 - 4096),
        ("cpu/cpu.cfs_quota_us", -1),
        ("cpu/job/cpu.cfs_quota_us", 250000),
        ("cpu/job/cpu.cfs_period_us", 100000),
    ]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{number}\n")
    assert (allocation.cores(), allocation.memory_bytes()) == (3, 123456)


@pytest.mark.slow
def test_running_out_of_a_devices_memory_is_explained():
    device = backend.select_device(None)
    with pytest.raises(BatchRLError, match="Out of memory on /cpu:0"), device.as_default():
        backend.ops.ones((2**25, 2**25))


def test_ulimit_limits_the_memory():
    code = "from batch_rl.util import allocation; print(allocation.memory_bytes())"
    command = ["sh", "-c", 'ulimit -v 500000; exec "$0" -c "$1"', sys.executable, code]
    assert int(subprocess.check_output(command)) == 500_000 * 1024
