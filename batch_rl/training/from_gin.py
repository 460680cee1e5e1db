"""Binds gin files and bindings, and builds the job that they describe."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gin

from batch_rl import agents
from batch_rl.agents.continuous import ContinuousAgent
from batch_rl.agents.continuous_cql import ContinuousCQLAgent
from batch_rl.agents.dqn import LoggedDQNAgent
from batch_rl.config import datasets
from batch_rl.config.environments import GymEnvironment, bound_environment
from batch_rl.data.store import frame_cache
from batch_rl.envs import d4rl, scripted_pendulum
from batch_rl.training import gin_files, runners
from batch_rl.training.bindings import agent_class, bind, check_all_were_used
from batch_rl.training.gin_files import Statement
from batch_rl.training.jobs import ContinuousJob, Job, OnlineJob, ReplayJob
from batch_rl.training.offline import shards
from batch_rl.training.online import recipe as online
from batch_rl.util import builtin, folders
from batch_rl.util.errors import BatchRLError

_CONTINUOUS_CONFIGS = gin_files.SHIPPED / "continuous"
HOW_TO_GET_DATA = (
    "Pass `replay_dir=<Game>/<run>`, a folder of the DQN Replay Dataset that holds replay_logs/. "
    "`batch-rl download` fetches one, and `batch-rl record`, `collect` and `import` make one; see "
    "docs/data.md."
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Request:
    """What a training command, or a sweep's cell, asks for."""

    gin_files: Sequence[str] = ()
    gin_bindings: Sequence[str] = ()
    agent_name: str | None = None
    datasets: tuple[str, ...] = ()
    job_fields: dict[str, Any] = dataclasses.field(default_factory=dict)  # Such as `seeds`.

    def statements(self) -> list[Statement]:
        return [*gin_files.read_files(self.gin_files), *gin_files.read_bindings(self.gin_bindings)]


def replay_job(request: Request) -> ReplayJob:
    """The job of `batch-rl train`. Without data, it is the demo, on the game's built-in dataset."""
    from_files = gin_files.read_files(request.gin_files)
    from_bindings = gin_files.read_bindings(request.gin_bindings)
    statements = [*from_files, *from_bindings]
    gin_files.check_command(statements, "train")
    chosen = agent_class(request.agent_name, statements, agents.by_name("train"))
    if not chosen:
        raise BatchRLError(
            "The gin files do not say which agent to train. Add "
            "`gin_files=configs/quantile_pong.gin`, or pass `agent_name`."
        )
    preset = [] if request.datasets else gin_files.read_files([str(gin_files.SHIPPED / "demo.gin")])
    from_files, preset, from_bindings = (
        gin_files.for_agent(each, chosen) for each in (from_files, preset, from_bindings)
    )
    bind([*from_files, *preset, *from_bindings])

    try:
        agent = chosen()  # Gin fills in minq_weight, and all else that is bound.
    except TypeError as error:  # A user's class lacks a value or a method.
        raise BatchRLError(f"The agent cannot be built: {str(error).splitlines()[0]}") from error
    job = Job(
        agent=agent,
        runner=runners.FixedReplayRunner(),
        buffer=datasets.WrappedFixedReplayBuffer(),
        environment=bound_environment(),
        datasets=request.datasets,
        presets=_not_overridden(preset, from_bindings),
        has_original_config=not preset and _is_original_config(request, from_files),
        **request.job_fields,
    )
    if job.game and not job.datasets:
        job = dataclasses.replace(job, is_demo=True, datasets=(_built_in(job.game.name),))
    shards.check(job)
    as_run = job.for_observations(job.game.spec) if job.game else job
    check_all_were_used(as_run, [*from_files, *from_bindings])
    return job


def online_job(request: Request) -> OnlineJob:
    """The job of `batch-rl record`."""
    statements = request.statements()
    gin_files.check_command(statements, "record")
    chosen = agent_class(request.agent_name, statements, agents.by_name("record"))
    bind(statements)
    job = Job(
        agent=chosen() if chosen else LoggedDQNAgent(),
        runner=runners.LoggedRunner(),
        buffer=datasets.WrappedLoggedReplayBuffer(),
        environment=bound_environment(),
        datasets=request.datasets,
        **request.job_fields,
    )
    completed = online.completed(job)
    check_all_were_used(completed, statements)
    return completed


def continuous_job(
    request: Request, overrides: Sequence[Statement] = (), d4rl_folder: Path | None = None
) -> ContinuousJob:
    """The job of `batch-rl continuous`.

    Args:
        request: without datasets, the data is a D4RL task's own file, or else the demo's.
        overrides: bound after the request's own statements.
        d4rl_folder: where a D4RL task's file lies, if not where D4RL keeps it.
    """
    statements = [*request.statements(), *overrides]
    gin_files.check_command(statements, "continuous")
    known = agents.by_name("continuous")
    chosen = agent_class(request.agent_name, statements, known) or ContinuousCQLAgent
    statements = gin_files.for_agent(statements, chosen)
    gin_files.bind(statements)  # The environment decides which config lies under them.
    game = GymEnvironment().build()
    is_demo = not request.datasets and (game is None or game.name == scripted_pendulum.GAME)
    config = _CONTINUOUS_CONFIGS / "pendulum.gin" if is_demo else None
    if isinstance(game, d4rl.Task):
        config = _config_of(game, chosen)
    preset = gin_files.for_agent(gin_files.read_files([str(config)] if config else []), chosen)
    bind([*preset, *statements])
    if gin.get_bindings("create_atari_environment").get("game_name"):
        raise BatchRLError("Atari has no continuous actions. Use `batch-rl train`, or `env_name`.")

    buffer = datasets.TransitionDataset()
    if request.datasets:
        paths = [folders.local_path(each, "`dataset`") for each in request.datasets]
    elif is_demo:
        cache_dir = request.job_fields.get("cache_dir") or frame_cache.default_folder()
        paths = [cache_dir / scripted_pendulum.file_name(buffer.actions_are_normalized)]
    elif isinstance(game, d4rl.Task):
        paths = [(d4rl_folder or d4rl.folder()) / d4rl.FILE_NAMES[game.name]]
    else:
        raise BatchRLError(
            f"Pass `dataset`. It can be left out only for the {scripted_pendulum.GAME} demo, "
            "or when the environment is named after a D4RL dataset."
        )
    job = Job(
        agent=chosen(),
        runner=runners.ContinuousRunner(),
        buffer=buffer,
        environment=GymEnvironment(),
        datasets=tuple(map(str, paths)),
        is_demo=is_demo,
        presets=() if is_demo else _not_overridden(preset, statements),
        **request.job_fields,
    )
    check_all_were_used(job, statements)
    return job


def _built_in(game: str) -> str:
    if game not in builtin.datasets():
        raise BatchRLError(
            f"There is a built-in dataset of {', '.join(builtin.datasets())}, but none of {game}. "
            f"{HOW_TO_GET_DATA}"
        )
    return builtin.PREFIX + game


def _not_overridden(preset: list[Statement], later: list[Statement]) -> tuple[str, ...]:
    return tuple(sorted({each.name for each in preset} - {each.name for each in later}))


def _is_original_config(request: Request, from_files: list[Statement]) -> bool:
    binds_capacity = any(each.parameter == "replay_capacity" and each.value for each in from_files)
    return binds_capacity or any(map(gin_files.is_original_path, request.gin_files))


def _config_of(task: d4rl.Task, agent: type[ContinuousAgent]) -> Path:
    """CQL's are named after the domain alone. An agent without one gets only the schedule."""
    prefix = "" if agent is ContinuousCQLAgent else f"{agent.agent_name}_"
    names = f"{prefix}{task.domain}.gin", f"{agent.agent_name}.gin", "d4rl.gin"
    return next(path for name in names if (path := _CONTINUOUS_CONFIGS / name).exists())
