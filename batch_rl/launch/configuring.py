"""From gin's statements to an agent, and what to say of those that had no use."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import gin

import batch_rl.fixed_replay  # These register their gin names. Hints prefer the earliest.

# isort: split
import batch_rl.baselines
import batch_rl.continuous  # noqa: F401
from batch_rl.config import gin_files as gin_reader
from batch_rl.config import registry, user_code
from batch_rl.config.gin_files import Statement
from batch_rl.launch import jobs
from batch_rl.util import console
from batch_rl.util.errors import BatchRLError, did_you_mean

_Agent = TypeVar("_Agent", bound=registry.Settings)


def seeds_from_flags(seed: int | None, seeds: Sequence[str] | None) -> int | tuple[int, ...]:
    if not all(map(str.isdecimal, seeds or [])):
        raise BatchRLError(
            f"--seeds takes whole numbers with commas between, as in --seeds=1,2,3, not "
            f"{','.join(seeds or [])!r}."
        )
    return jobs.choose_seeds(seed, None if seeds is None else map(int, seeds))


def agent_class(
    name: str | None, statements: Sequence[Statement], agents: Mapping[str, type[_Agent]]
) -> type[_Agent] | None:
    """The one that --agent_name names, or else the one that is bound, if any is."""
    if name is not None:
        if name not in agents:
            hint = did_you_mean(name, agents) or f" The agents are: {', '.join(agents)}."
            raise BatchRLError(f"Unknown --agent_name {name!r}.{hint}")
        return agents[name]
    owners = {statement.owner for statement in statements}
    bound = [agent for agent in agents.values() if agent._gin_name in owners]
    if len(bound) > 1:
        names = " and ".join(agent._gin_name for agent in bound)
        raise BatchRLError(f"The bindings are for {names}. Bind one, or pass --agent_name.")
    return next(iter(bound), None)


def bind(statements: Sequence[Statement]) -> None:
    gin_reader.bind(statements)
    gin_reader.check_macros(statements)


def mention_idle_bindings(job: jobs.BaseJob, statements: Sequence[Statement]) -> None:
    effective = {
        binding.name for binding in job.bindings if binding.role != registry.Role.NO_EFFECT
    }
    ours = {settings._gin_name for settings in registry.REGISTERED.values()}
    known = ours if job.game else ours - {"DenseTorso"}  # Only the data will tell.
    if idle := sorted({s.name for s in statements if s.owner in known} - effective):
        console.note(f"These bindings have no effect on this run: {', '.join(idle)}.")
    used = {name.rpartition(".")[0] for name in effective}
    for owner in sorted({s.owner for s in statements if s.parameter} - ours):
        bound = gin.get_configurable(owner)
        if user_code.is_part_class(bound) and bound.__name__ not in used:
            console.warn(
                f"{owner} is configured, but this run does not use it: it is neither among "
                f"{job.agent._gin_name}.penalties nor the agent's head."
            )
