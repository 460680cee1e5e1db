"""From the command line's flags to a job."""

from collections.abc import Sequence

from batch_rl.compat.gin_names import bound_environment
from batch_rl.config import gin_files as gin_reader
from batch_rl.data.store import frame_cache
from batch_rl.fixed_replay import _demo
from batch_rl.fixed_replay._job import Job
from batch_rl.fixed_replay.agents import _BY_NAME as _AGENTS
from batch_rl.fixed_replay.agents._base import FixedReplayAgent
from batch_rl.fixed_replay.replay_memory.fixed_replay_buffer import WrappedFixedReplayBuffer
from batch_rl.fixed_replay.run_experiment import FixedReplayRunner
from batch_rl.launch import configuring
from batch_rl.util import folders
from batch_rl.util.errors import BatchRLError

_HOW_TO_GET_DATA = (
    "Pass --replay_dir=<Game>/<run>, a folder of the DQN Replay Dataset that holds replay_logs/. "
    "`batch-rl download` fetches one, and `batch-rl record`, `collect` and `import` make one; see "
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
    chosen_seeds = configuring.seeds_from_flags(seed, seeds)
    run_path = None if base_dir is None else folders.local_path(base_dir, "--base_dir")
    cache_path = frame_cache.folder(cache_dir, "--cache_dir")

    from_files = gin_reader.read_files(gin_files)
    from_flags = gin_reader.read_bindings(gin_bindings)
    gin_reader.check_command([*from_files, *from_flags], "train")
    agent_class = configuring.agent_class(agent_name, [*from_files, *from_flags], _AGENTS)
    if not agent_class:
        raise BatchRLError(
            "The gin files do not say which agent to train. Add "
            "--gin_files=configs/quantile_pong.gin, or pass --agent_name."
        )
    from_demo = [] if replay_dir else _demo_statements(agent_class)
    statements = [*from_files, *from_demo, *from_flags]
    configuring.bind(statements)

    try:
        agent = agent_class()
    except TypeError as error:  # A user's class lacks a value or a method.
        raise BatchRLError(f"The agent cannot be built: {str(error).splitlines()[0]}") from error
    environment = bound_environment()
    game, demo = environment._game(), None
    if replay_dir is None:
        if game and game.name != _demo.GAME:
            raise BatchRLError(f"{game.name} has no demo. {_HOW_TO_GET_DATA}")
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
    job = job.for_observations(game.observation_shape) if game else job
    gin_reader.check_scopes_were_used(statements)
    configuring.mention_idle_bindings(job, [*from_files, *from_flags])
    return job


def _demo_statements(agent: type[FixedReplayAgent]) -> list[gin_reader.Statement]:
    """What demo.gin binds for CQL's agent holds for any, if it is a setting of them all."""
    return [
        statement._replace(owner=agent._gin_name)
        if statement.owner == _AGENTS["quantile"]._gin_name
        and statement.parameter in FixedReplayAgent.__dataclass_fields__
        else statement
        for statement in gin_reader.read_files([str(gin_reader.SHIPPED / "demo.gin")])
    ]
