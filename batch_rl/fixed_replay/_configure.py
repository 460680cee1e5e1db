"""From the command line's flags to a job."""

from collections.abc import Sequence

import gin

from batch_rl import _console
from batch_rl._errors import BatchRLError, did_you_mean
from batch_rl.compat.gin_names import AtariEnvironment
from batch_rl.data import folders, frame_cache
from batch_rl.fixed_replay import _demo
from batch_rl.fixed_replay._job import Job, choose_seeds
from batch_rl.fixed_replay.agents import _BY_NAME as _AGENTS
from batch_rl.fixed_replay.agents._base import FixedReplayAgent
from batch_rl.fixed_replay.replay_memory.fixed_replay_buffer import WrappedFixedReplayBuffer
from batch_rl.fixed_replay.run_experiment import FixedReplayRunner
from batch_rl.settings import base, user_code
from batch_rl.settings import gin_files as gin_reader

_HOW_TO_GET_DATA = (
    "Pass --replay_dir=<Game>/<run>, a folder of the DQN Replay Dataset that holds replay_logs/. "
    "`batch-rl download` fetches one, and `batch-rl import` makes one from your own episodes; see "
    "docs/data.md. To run the demo, use configs/quantile_pong.gin and leave --replay_dir out."
)


def job_from_flags(
    *,
    replay_dir: str | None,
    gin_files: Sequence[str],
    gin_bindings: Sequence[str],
    agent_name: str | None,
    base_dir: str | None = None,
    cache_dir: str | None = None,
    seed: int | None = None,
    seeds: Sequence[str] | None = None,
    require_gpu: bool = False,
    init_checkpoint_dir: str | None = None,
) -> Job:
    """Binds gin, and builds and checks every setting."""
    if replay_dir is not None and not replay_dir.strip():
        raise BatchRLError(f"--replay_dir is empty. {_HOW_TO_GET_DATA}")
    if not all(map(str.isdecimal, seeds or [])):
        raise BatchRLError(
            f"--seeds takes whole numbers with commas between, as in --seeds=1,2,3, not "
            f"{','.join(seeds or [])!r}."
        )
    chosen_seeds = choose_seeds(seed, None if seeds is None else map(int, seeds))
    run_path = None if base_dir is None else folders.local_path(base_dir, "--base_dir")
    cache_path = frame_cache.folder(cache_dir, "--cache_dir")

    from_files = gin_reader.read_files(gin_files)
    from_flags = gin_reader.read_bindings(gin_bindings)
    agent_class = _agent_class(agent_name, [*from_files, *from_flags])
    from_demo = [] if replay_dir else _demo_statements(agent_class)
    statements = [*from_files, *from_demo, *from_flags]
    gin_reader.bind(statements)
    gin_reader.check_macros(statements)

    try:
        agent = agent_class()
    except TypeError as error:  # A user's class lacks a value or a method.
        raise BatchRLError(f"The agent cannot be built: {str(error).splitlines()[0]}") from error
    environment = AtariEnvironment()
    demo = None
    if replay_dir is None:
        if environment.game_name not in (_demo.GAME, None):
            raise BatchRLError(f"{environment.game_name} has no demo. {_HOW_TO_GET_DATA}")
        overridden = {statement.name for statement in from_flags}
        changes = frozenset(statement.name for statement in from_demo) - overridden
        demo = _demo.Demo(_demo.DemoRecording(), cache_path, changes)
        replay_dir = str(demo.replay_dir)

    job = Job(
        runner=FixedReplayRunner(),
        agent=agent,
        environment=environment,
        buffer=WrappedFixedReplayBuffer(),
        replay_dir=replay_dir,
        base_dir=run_path,
        cache_dir=cache_path,
        seeds=chosen_seeds,
        require_gpu=require_gpu,
        init_checkpoint_dir=init_checkpoint_dir,
        demo=demo,
        has_original_config=any(map(gin_reader.is_original_path, gin_files))
        or any(s.parameter == "replay_capacity" and s.value for s in from_files),
    )
    gin_reader.check_scopes_were_used(statements)
    _mention_idle_bindings(job, [*from_files, *from_flags])
    return job


def _agent_class(
    name: str | None, statements: Sequence[gin_reader.Statement]
) -> type[FixedReplayAgent]:
    if name is not None:
        if name not in _AGENTS:
            hint = did_you_mean(name, _AGENTS) or f" The agents are: {', '.join(_AGENTS)}."
            raise BatchRLError(f"Unknown --agent_name {name!r}.{hint}")
        return _AGENTS[name]
    owners = {statement.owner for statement in statements}
    bound = [agent for agent in _AGENTS.values() if agent._gin_name in owners]
    if len(bound) > 1:
        names = " and ".join(agent._gin_name for agent in bound)
        raise BatchRLError(f"The bindings are for {names}. Bind one, or pass --agent_name.")
    if not bound:
        raise BatchRLError(
            "The gin files do not say which agent to train. Add "
            "--gin_files=configs/quantile_pong.gin, or pass --agent_name."
        )
    return bound[0]


def _demo_statements(agent: type[FixedReplayAgent]) -> list[gin_reader.Statement]:
    """What demo.gin binds for CQL's agent holds for any, if it is a setting of them all."""
    return [
        statement._replace(owner=agent._gin_name)
        if statement.owner == _AGENTS["quantile"]._gin_name
        and statement.parameter in FixedReplayAgent.__dataclass_fields__
        else statement
        for statement in gin_reader.read_files([str(gin_reader.SHIPPED / "demo.gin")])
    ]


def _mention_idle_bindings(job: Job, statements: Sequence[gin_reader.Statement]) -> None:
    effective = {binding.name for binding in job.bindings if binding.role != base.Role.NO_EFFECT}
    ours = {settings._gin_name for settings in base.REGISTERED.values()}
    if idle := sorted({s.name for s in statements if s.owner in ours} - effective):
        _console.note(f"These bindings have no effect on this run: {', '.join(idle)}.")
    used = {name.rpartition(".")[0] for name in effective}
    for owner in sorted({s.owner for s in statements if s.parameter} - ours):
        bound = gin.get_configurable(owner)
        if user_code.is_part_class(bound) and bound.__name__ not in used:
            _console.warn(
                f"{owner} is configured, but this run does not use it: it is neither among "
                f"{job.agent._gin_name}.penalties nor the agent's head."
            )
