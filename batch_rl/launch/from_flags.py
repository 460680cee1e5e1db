"""Binds gin as a training command's flags say, and builds its job."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

import gin

from batch_rl import agents
from batch_rl.agents.continuous_cql import ContinuousCQLAgent
from batch_rl.agents.dqn import LoggedDQNAgent
from batch_rl.config import datasets
from batch_rl.config.environments import GymEnvironment, bound_environment
from batch_rl.envs import d4rl
from batch_rl.launch import gin_files, online, runners
from batch_rl.launch.continuous import demo as pendulum_demo
from batch_rl.launch.flags import Flags, agent_class, bind, check_all_were_used
from batch_rl.launch.gin_files import Statement
from batch_rl.launch.jobs import ContinuousJob, Job, OnlineJob, ReplayJob
from batch_rl.launch.replay import recipe as replay
from batch_rl.util import builtin, folders
from batch_rl.util.errors import BatchRLError

_CONTINUOUS_CONFIGS = gin_files.SHIPPED / "continuous"
_HOW_TO_GET_DATA = (
    "Pass --replay_dir=<Game>/<run>, a folder of the DQN Replay Dataset that holds replay_logs/. "
    "`batch-rl download` fetches one, and `batch-rl record`, `collect` and `import` make one; see "
    "docs/data.md."
)


def replay_job(
    flags: Flags,
    replay_dir: str | None,
    agent_name: str | None = None,
    init_checkpoint_dir: str | None = None,
    replay_dirs: Sequence[str] | None = None,
) -> ReplayJob:
    """The job of `batch-rl train`. Without data, it is the demo, on the game's built-in dataset."""
    more_datasets: list[str] = []
    if replay_dirs is not None:
        if replay_dir is not None or not replay_dirs or not all(replay_dirs):
            raise BatchRLError("Give either --replay_dir=A, or --replay_dirs=A,B.")
        replay_dir, *more_datasets = replay_dirs
    if replay_dir is not None and not replay_dir.strip():
        raise BatchRLError(f"--replay_dir is empty. {_HOW_TO_GET_DATA}")
    fields = flags.job_fields()
    from_files = gin_files.read_files(flags.gin_files)
    from_bindings = gin_files.read_bindings(flags.gin_bindings)
    statements = [*from_files, *from_bindings]
    gin_files.check_command(statements, "train")
    chosen = agent_class(agent_name, statements, agents.by_name("train"))
    if not chosen:
        raise BatchRLError(
            "The gin files do not say which agent to train. Add "
            "--gin_files=configs/quantile_pong.gin, or pass --agent_name."
        )
    from_demo = [] if replay_dir else gin_files.read_files([str(gin_files.SHIPPED / "demo.gin")])
    from_files, from_demo, from_bindings = (
        gin_files.for_agent(each, chosen) for each in (from_files, from_demo, from_bindings)
    )
    bind([*from_files, *from_demo, *from_bindings])

    try:
        agent = chosen()  # Gin fills in minq_weight, and all else that is bound.
    except TypeError as error:  # A user's class lacks a value or a method.
        raise BatchRLError(f"The agent cannot be built: {str(error).splitlines()[0]}") from error
    job = Job(
        agent=agent,
        runner=runners.FixedReplayRunner(),
        buffer=datasets.WrappedFixedReplayBuffer(),
        environment=bound_environment(),
        dataset=replay_dir or "",
        more_datasets=tuple(more_datasets),
        init_checkpoint_dir=init_checkpoint_dir,
        presets=_not_overridden(from_demo, from_bindings),
        has_original_config=_is_original_config(flags, from_files),
        **fields,
    )
    return _finish_replay_job(job, [*from_files, *from_bindings])


def online_job(
    flags: Flags,
    agent_name: str | None = None,
    replay_dir: str | None = None,
    init_checkpoint_dir: str | None = None,
) -> OnlineJob:
    """The job of `batch-rl record`."""
    if replay_dir is not None and not replay_dir.strip():
        raise BatchRLError("--replay_dir is empty.")
    fields, statements = flags.job_fields(), flags.statements()
    gin_files.check_command(statements, "record")
    chosen = agent_class(agent_name, statements, agents.by_name("record"))
    bind(statements)
    job = online.completed(
        Job(
            agent=chosen() if chosen else LoggedDQNAgent(),
            runner=runners.LoggedRunner(),
            buffer=datasets.WrappedLoggedReplayBuffer(),
            environment=bound_environment(),
            dataset=replay_dir or "",
            init_checkpoint_dir=init_checkpoint_dir,
            **fields,
        )
    )
    check_all_were_used(job, statements)
    return job


def continuous_job(
    flags: Flags,
    dataset: str | None = None,
    env_name: str | None = None,
    shorthands: Mapping[str, tuple[str, object]] | None = None,
    d4rl_folder: Path | None = None,
) -> ContinuousJob:
    """The job of `batch-rl continuous`.

    Args:
        flags: those that all training commands take.
        dataset: by default, a D4RL task's own file, or else the Pendulum demo's.
        env_name: binds the environment.
        shorthands: by flag, one of the agent's settings and its value.
        d4rl_folder: where a D4RL task's file lies, if not where D4RL keeps it.
    """
    fields, statements = flags.job_fields(), flags.statements()
    for flag, (name, value) in (shorthands or {}).items():
        statements.append(Statement("", ContinuousCQLAgent.gin_name, name, value, f"--{flag}"))
    if env_name is not None:
        for name, value in (("environment_name", env_name), ("version", None)):
            statements.append(Statement("", GymEnvironment.gin_name, name, value, "--env_name"))
    gin_files.check_command(statements, "continuous")

    gin_files.bind(statements)  # The environment decides which config lies under them.
    game = GymEnvironment().build()
    is_demo = dataset is None and (game is None or game.name == pendulum_demo.GAME)
    preset = []
    if is_demo:
        preset = gin_files.read_files([str(_CONTINUOUS_CONFIGS / "pendulum.gin")])
    elif isinstance(game, d4rl.Task):
        preset = gin_files.read_files([str(_config_of(game))])
    bind([*preset, *statements])
    if gin.get_bindings("create_atari_environment").get("game_name"):
        raise BatchRLError("Atari has no continuous actions. Use `batch-rl train`, or --env_name.")

    buffer = datasets.TransitionDataset()
    if dataset is not None:
        path = folders.local_path(dataset, "--dataset")
    elif is_demo:
        path = pendulum_demo.path(fields["cache_dir"], buffer)
    elif isinstance(game, d4rl.Task):
        path = (d4rl_folder or d4rl.folder()) / d4rl.FILE_NAMES[game.name]
    else:
        raise BatchRLError(
            f"Pass --dataset. It can be left out only for the {pendulum_demo.GAME} demo, "
            "or when the environment is named after a D4RL dataset."
        )
    # A report pools runs that differ only in presets. It must keep weights apart, because earlier
    # releases' configs had other ones.
    pooled = [s for s in preset if not is_demo and s.parameter != "min_q_weight"]
    job = Job(
        agent=ContinuousCQLAgent(),
        runner=runners.ContinuousRunner(),
        buffer=buffer,
        environment=GymEnvironment(),
        dataset=str(path),
        is_demo=is_demo,
        presets=_not_overridden(pooled, statements),
        **fields,
    )
    check_all_were_used(job, statements)
    return job


def _finish_replay_job(job: ReplayJob, statements: list[Statement]) -> ReplayJob:
    if job.game and not job.dataset:
        games = builtin.datasets()
        if job.game.name not in games:
            raise BatchRLError(
                f"There is a built-in dataset of {', '.join(games)}, but none of {job.game.name}. "
                f"{_HOW_TO_GET_DATA}"
            )
        job = dataclasses.replace(job, is_demo=True, dataset=builtin.PREFIX + job.game.name)
    replay.check(job)
    check_all_were_used(job.for_observations(job.game.spec) if job.game else job, statements)
    return job


def _not_overridden(preset: list[Statement], later: list[Statement]) -> tuple[str, ...]:
    return tuple(sorted({each.name for each in preset} - {each.name for each in later}))


def _is_original_config(flags: Flags, from_files: list[Statement]) -> bool:
    binds_capacity = any(each.parameter == "replay_capacity" and each.value for each in from_files)
    return binds_capacity or any(map(gin_files.is_original_path, flags.gin_files))


def _config_of(task: d4rl.Task) -> Path:
    own = _CONTINUOUS_CONFIGS / f"{task.robot}_{task.kind.replace('-', '_')}.gin"
    if own.exists():
        return own
    return _CONTINUOUS_CONFIGS / ("antmaze.gin" if task.robot == "antmaze" else "mujoco.gin")
