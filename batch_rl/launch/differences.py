"""How a job differs from the run that it would resume, and what to tell its user."""

import dataclasses
import json
import shlex
from typing import Any

from batch_rl.experiment import run_folder
from batch_rl.experiment.run_folder import RunFolder
from batch_rl.launch import records
from batch_rl.launch.jobs import AnyJob


@dataclasses.dataclass
class Differences:
    """What differs, and what would undo it."""

    descriptions: list[str] = dataclasses.field(default_factory=list)
    values: dict[str, Any] = dataclasses.field(default_factory=dict)  # The run's, by setting.
    seed: int | None = None  # The run's, if the job has another.
    has_other_parts: bool = False  # Such as an agent or an optimizer, with settings of its own.
    has_other_inputs: bool = False  # Data, weights or code, which no setting brings back.


def between(job: AnyJob, seed: int, previous: dict[str, Any]) -> Differences:
    """Compares a job's run of one seed with `previous`, the `run.json` in its folder."""
    if previous["data"] and previous["demo"] != job.is_demo:
        flag = job.data_flag
        description = f"it was a demo, with no {flag}" if previous["demo"] else f"it had a {flag}"
        return Differences([description], has_other_inputs=True)
    if previous["agent"] != job.agent.gin_name:
        description = f"its agent was {previous['agent']}, and is now {job.agent.gin_name}"
        return Differences([description], has_other_parts=True)

    inputs = _other_inputs(job, previous)
    found = Differences(inputs, has_other_inputs=bool(inputs))
    if previous["seed"] != seed:
        found.descriptions.append(f"--seed was {previous['seed']}, and is now {seed}")
        found.seed = previous["seed"]
    for binding in job.bindings:
        # A setting that is newer than the run had its default there.
        before = previous["bindings"].get(binding.name, binding.default)
        now = _as_stored(binding.value)
        if binding.role is None and _as_stored(before) != now:
            found.descriptions.append(f"{binding.name} was {before!r}, and is now {now!r}")
            found.values[binding.name] = before
            if _is_reference(before) or _is_reference(now):
                found.has_other_parts = True
    if found.values:
        found.values |= _length_to_restore(job, previous, found.values)
    environment = f"{job.environment.gin_name}."  # Atari's settings, or Gymnasium's.
    if not any(name.startswith(environment) for name in previous["bindings"]):
        found.has_other_parts = True
    return found


def advice_for_command(found: Differences, folder: RunFolder) -> str:
    """Says how to change a training command so that it resumes the run in `folder`."""
    if found.has_other_inputs:
        return run_folder.RESUME_AS_IT_WAS
    if found.has_other_parts:
        replaced = "your gin files, bindings and other flags for settings"
        flags = [f"--gin_files={shlex.quote(str(folder.operative_config))}"]
    else:
        replaced = "any other flags for the same settings"
        flags = [_as_flag(name, value) for name, value in found.values.items()]
    if found.seed is not None:
        flags.append(f"--seed={found.seed}")
    return (
        f"To resume it, end the command with this, in place of {replaced}:\n"
        f"  {' '.join(flags)}\n"
        "To start anew, choose another --base_dir."
    )


def advice_for_sweep(found: Differences, folder: RunFolder, table: str | None) -> str:
    """Says how to change a sweep file, or a table in it, so that it resumes the run in `folder`."""
    if found.has_other_inputs or found.seed is not None:
        return run_folder.RESUME_AS_IT_WAS
    if found.has_other_parts:
        return f"Its settings are in {folder.operative_config}. {run_folder.RESUME_AS_IT_WAS}"
    place = f"the sweep file's [{table}]" if table else "the sweep file"
    bindings = [json.dumps(f"{name} = {value!r}") for name, value in found.values.items()]
    return (
        f"To resume it, put these at the end of gin_bindings in {place}:\n"
        f"  {', '.join(bindings)}\n"
        "Games that need different values need a sweep file each. "
        "To start anew, choose another --base_dir."
    )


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
            descriptions.append(f"the code of its parts in {module}, which has no file, was other")
    imported = records.imported_code_identities(job).values()
    for module, identity in previous.get("imported_code_identity", {}).items():
        if identity not in imported:
            descriptions.append(
                f"the code of {module} was as in {run_folder.code_path(module)} there"
            )
    return descriptions


def _length_to_restore(
    job: AnyJob, previous: dict[str, Any], restored: dict[str, Any]
) -> dict[str, int]:
    """The length may change, but the advice must not cut a run short or outlast its annealing."""
    name = f"{job.runner.gin_name}.num_iterations"
    before = previous["bindings"][name]
    if job.runner.num_iterations < before or f"{job.agent.gin_name}.total_steps" in restored:
        return {name: before}
    return {}


def _as_flag(name: str, value: Any) -> str:
    # Double quotes stay readable within the shell's single ones.
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)
    return f"--gin_bindings={shlex.quote(f'{name}={text}')}"


def _as_stored(value: Any) -> Any:
    return json.loads(json.dumps(value, default=str))


def _is_reference(stored: Any) -> bool:
    """Whether it is gin's text for a part, or for a list of parts."""
    return isinstance(stored, str) and stored.startswith(("@", "[@"))
