"""What `run.json` says of a job."""

import datetime
import hashlib
import sys
from typing import Any

from batch_rl.config import registry
from batch_rl.envs import atari, roms
from batch_rl.experiment import code_identity, versions
from batch_rl.launch.jobs import AnyJob
from batch_rl.util import console
from batch_rl.util.settings import Role


def make(
    job: AnyJob,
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
        "agent": job.agent.gin_name,
        "game": job.game and job.game.name,
        "seed": seed,
        "demo": job.is_demo,
        "bindings": {binding.name: binding.value for binding in _recorded(job)},
        "code_sha256": code_hashes(job),
        "code_identity": job.code_identities,
        "imported_code_identity": imported_code_identities(job),
        "initial_weights": previous.get("initial_weights") if previous else initial_weights,
        "data": data,
        "starts": [_redacted(each) for each in (*(previous["starts"] if previous else []), start)],
    }


def _redacted(start: dict[str, Any]) -> dict[str, Any]:
    return start | {"command": list(map(console.without_passwords, start["command"]))}


def rom(game: atari.Game, previous: dict[str, Any] | None, num_lines: int) -> dict[str, Any]:
    """The ROM that the run is scored on, and the iteration from which that holds."""
    md5, since = game.facts["rom_md5"], 0
    if previous:
        is_as_before = (previous.get("rom_md5") or roms.ale_py_md5(game.rom_id)) == md5
        since = previous.get("rom_since_iteration", 0) if is_as_before else num_lines
    return {"rom_md5": md5, "rom_since_iteration": since}


def operative_config(job: AnyJob, seed: int) -> str:
    heading = f"# Every setting of this run, defaults included. It ran with --seed={seed}.\n"
    if job.is_demo:
        heading += "# DEMO: these are not the paper's data or settings.\n"
    heading += "".join(f"import {name}\n" for name in job.user_sources if name != "__main__")
    return f"{heading}\n{registry.as_gin_file(_recorded(job))}"


def _recorded(job: AnyJob) -> list[registry.Binding]:
    return [binding for binding in job.bindings if binding.role is not Role.CALLBACK]


def imported_code_identities(job: AnyJob) -> dict[str, str]:
    return {name: code_identity.of_source(text) for name, text in job.imported_sources.items()}


def code_hashes(job: AnyJob) -> dict[str, str | None]:
    """The SHA-256 of each of the user's modules, or None for one that has no file."""
    sources = job.user_sources.items()
    return {name: text and hashlib.sha256(text.encode()).hexdigest() for name, text in sources}
