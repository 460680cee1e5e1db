"""What `run.json` says of a job, and what differs when another job tries to resume it."""

import datetime
import hashlib
import json
import sys
from collections.abc import Iterator
from typing import Any

from batch_rl.experiment import run_folder, versions
from batch_rl.launch.jobs import BaseJob
from batch_rl.settings import base


def make(
    job: BaseJob,
    seed: int,
    data: dict[str, Any] | None,  # None for an online run.
    device: str,
    previous: dict[str, Any] | None,
    initial_weights: dict[str, str] | None,
) -> dict[str, Any]:
    start = {
        "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "command": sys.orig_argv,
        "device": device,
        "versions": versions.software(),
    }
    return {
        "agent": job.agent._gin_name,
        "game": job.game and job.game.name,
        "seed": seed,
        "demo": job.demo is not None,
        "bindings": {binding.name: binding.value for binding in job.bindings},
        "code_sha256": _code_hashes(job),
        "initial_weights": previous.get("initial_weights") if previous else initial_weights,
        "data": data,
        "starts": [*(previous["starts"] if previous else []), start],
    }


def operative_config(job: BaseJob, seed: int) -> str:
    heading = f"# Every setting of this run, defaults included. It ran with --seed={seed}.\n"
    if job.demo:
        heading += "# DEMO: these are not the paper's data or settings.\n"
    heading += "".join(f"import {name}\n" for name in job.user_sources if name != "__main__")
    return f"{heading}\n{base.as_gin_file(job.bindings)}"


def setting_differences(job: BaseJob, seed: int, previous: dict[str, Any]) -> Iterator[str]:
    if previous["data"] and previous["demo"] != (job.demo is not None):
        flag = job.data_flag
        yield f"it was a demo, with no {flag}" if previous["demo"] else f"it had a {flag}"
        return
    if previous["agent"] != job.agent._gin_name:
        yield f"its agent was {previous['agent']}, and is now {job.agent._gin_name}"
        return
    if job.init_checkpoint_dir is not None and not previous.get("initial_weights"):
        yield "it had no --init_checkpoint_dir"
    # By content alone, because a file can be imported under several names.
    hashes = set(_code_hashes(job).values())
    for module, digest in previous.get("code_sha256", {}).items():
        if digest not in hashes:
            yield f"the code of {module} was as in {run_folder.code_path(module)} there"
    if previous["seed"] != seed:
        yield f"--seed was {previous['seed']}, and is now {seed}"
    for binding in job.bindings:
        # A setting that is newer than the run had its default there.
        before = previous["bindings"].get(binding.name, binding.default)
        if binding.role is None and _as_stored(before) != _as_stored(binding.value):
            yield f"{binding.name} was {before!r}, and is now {_as_stored(binding.value)!r}"


def _code_hashes(job: BaseJob) -> dict[str, str | None]:
    sources = job.user_sources.items()
    return {name: text and hashlib.sha256(text.encode()).hexdigest() for name, text in sources}


def _as_stored(value: Any) -> Any:
    return json.loads(json.dumps(value, default=str))
