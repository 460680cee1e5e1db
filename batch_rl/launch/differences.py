"""How a job differs from the run that it would resume."""

import json
from typing import Any

from batch_rl.experiment import run_folder
from batch_rl.experiment.run_folder import RunFolder
from batch_rl.launch import records
from batch_rl.launch.jobs import AnyJob


def refuse_any(job: AnyJob, seed: int, folder: RunFolder, previous: dict[str, Any]) -> None:
    """Compares a job's run of one seed with `previous`, the `run.json` in its folder."""
    advice = (
        f"To resume it, go back to what it had. {folder.operative_config} holds all its settings.\n"
        "To start anew, choose another --base_dir."
    )
    folder.refuse_if_any("settings", _differences(job, seed, previous), advice)


def _differences(job: AnyJob, seed: int, previous: dict[str, Any]) -> list[str]:
    if previous["data"] and previous["demo"] != job.is_demo:
        flag = job.data_flag
        return [f"it was a demo, with no {flag}" if previous["demo"] else f"it had a {flag}"]
    if previous["agent"] != job.agent.gin_name:
        return [f"its agent was {previous['agent']}, and is now {job.agent.gin_name}"]

    found = _other_inputs(job, previous)
    if previous["seed"] != seed:
        found.append(f"--seed was {previous['seed']}, and is now {seed}")
    for binding in job.bindings:
        # A setting that is newer than the run had its default there.
        before = previous["bindings"].get(binding.name, binding.default)
        now = _as_stored(binding.value)
        if binding.role is None and _as_stored(before) != now:
            found.append(f"{binding.name} was {before!r}, and is now {now!r}")
    return found


def _other_inputs(job: AnyJob, previous: dict[str, Any]) -> list[str]:
    descriptions = []
    if job.init_checkpoint_dir is not None and not previous.get("initial_weights"):
        descriptions.append("it had no --init_checkpoint_dir")
    # By content alone, because a file can be imported under several names.
    hashes, identities = records.code_hashes(job).values(), job.code_identities.values()
    for module, digest in previous.get("code_sha256", {}).items():
        identity = previous.get("code_identity", {}).get(module)  # Older runs have none.
        if digest and digest not in hashes and identity not in identities:
            descriptions.append(
                f"the code of {module} was as in {run_folder.code_path(module)} there"
            )
        elif not digest and identity and identity not in identities:
            descriptions.append(f"classes defined in {module} have changed")
    imported = records.imported_code_identities(job).values()
    for module, identity in previous.get("imported_code_identity", {}).items():
        if identity not in imported:
            descriptions.append(
                f"the code of {module} was as in {run_folder.code_path(module)} there"
            )
    return descriptions


def _as_stored(value: Any) -> Any:
    return json.loads(json.dumps(value, default=str))
