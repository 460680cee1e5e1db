"""The flags that every training command takes, and the steps that turn them into a job."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeVar

import gin

from batch_rl.config import registry, user_code
from batch_rl.data.store import frame_cache
from batch_rl.launch import gin_files, jobs
from batch_rl.launch.gin_files import Statement
from batch_rl.util import console, folders
from batch_rl.util.errors import BatchRLError, did_you_mean
from batch_rl.util.settings import Role, Settings

_Agent = TypeVar("_Agent", bound=Settings)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags:
    gin_files: Sequence[str] = ()
    gin_bindings: Sequence[str] = ()
    base_dir: str | None = None
    cache_dir: str | None = None
    seed: int | None = None
    seeds: Sequence[str] | None = None
    require_gpu: bool = False

    @classmethod
    def among(cls, all_flags: Mapping[str, Any]) -> Self:
        return cls(**{k: v for k, v in all_flags.items() if k in cls.__dataclass_fields__})

    def statements(self) -> list[Statement]:
        return [*gin_files.read_files(self.gin_files), *gin_files.read_bindings(self.gin_bindings)]

    def job_fields(self) -> dict[str, Any]:
        """The fields of a `Job` that the flags other than gin's decide."""
        if not all(map(str.isdecimal, self.seeds or [])):
            raise BatchRLError(
                "--seeds takes whole numbers with commas between, as in --seeds=1,2,3, not "
                f"{','.join(self.seeds or [])!r}."
            )
        seeds = None if self.seeds is None else map(int, self.seeds)
        return {
            "seeds": jobs.choose_seeds(self.seed, seeds),
            "base_dir": folders.optional_local_path(self.base_dir, "--base_dir"),
            "cache_dir": frame_cache.folder(self.cache_dir, "--cache_dir"),
            "require_gpu": self.require_gpu,
        }


def agent_class(
    name: str | None, statements: Sequence[Statement], agents: Mapping[str, type[_Agent]]
) -> type[_Agent] | None:
    """The agent that --agent_name names, or else the one that is bound, if any is."""
    if name is not None:
        if name not in agents:
            hint = did_you_mean(name, agents) or f" The agents are: {', '.join(agents)}."
            raise BatchRLError(f"Unknown --agent_name {name!r}.{hint}")
        return agents[name]
    # A file for any agent, such as short.gin, may have more lines for some. They only count last.
    general = {s.source for s in statements if s.is_for_any_agent}
    deciding = [s for s in statements if s.source not in general]
    bound = _agents_bound(deciding, agents) or _agents_bound(statements, agents)
    if len(bound) > 1:
        names = " and ".join(agent.gin_name for agent in bound)
        raise BatchRLError(f"The bindings are for {names}. Bind one, or pass --agent_name.")
    return next(iter(bound), None)


def _agents_bound(
    statements: Sequence[Statement], agents: Mapping[str, type[_Agent]]
) -> list[type[_Agent]]:
    owners = {statement.owner for statement in statements}
    return [agent for agent in agents.values() if agent.gin_name in owners]


def bind(statements: Sequence[Statement]) -> None:
    gin_files.bind(statements)
    gin_files.check_macros(statements)


def check_all_were_used(job: jobs.AnyJob, statements: Sequence[Statement]) -> None:
    """Tells of the user's bindings that the job passed over. Gin would not."""
    gin_files.check_scopes_were_used(statements)
    effective = {binding.name for binding in job.bindings if binding.role != Role.NO_EFFECT}
    ours = {settings.gin_name for settings in registry.REGISTERED}
    known = ours if job.game else ours - {"DenseTorso"}  # Only the data will tell.
    if idle := sorted({s.name for s in statements if s.owner in known} - effective):
        console.note(f"These bindings have no effect on this run: {', '.join(idle)}.")
    used = {name.rpartition(".")[0] for name in effective}
    for owner in sorted({s.owner for s in statements if s.parameter} - ours):
        bound = gin.get_configurable(owner)
        if user_code.is_part_class(bound) and bound.__name__ not in used:
            console.warn(
                f"{owner} is configured, but this run does not use it: it is neither among "
                f"{job.agent.gin_name}.penalties nor the agent's head or torso."
            )
