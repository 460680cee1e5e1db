"""From the command line's flags to a job."""

from collections.abc import Sequence
from pathlib import Path

import gin

from batch_rl.compat.gin_names import GymEnvironment
from batch_rl.config import gin_files as gin_reader
from batch_rl.config.gin_files import Statement
from batch_rl.continuous import _demo
from batch_rl.continuous._job import Job
from batch_rl.continuous.agent import ContinuousCQLAgent
from batch_rl.continuous.run_experiment import ContinuousRunner, TransitionDataset
from batch_rl.data.store import frame_cache
from batch_rl.envs import d4rl
from batch_rl.launch import configuring
from batch_rl.util import folders
from batch_rl.util.errors import BatchRLError

_CONFIGS = gin_reader.SHIPPED / "continuous"


def job_from_flags(
    *,
    gin_files: Sequence[str],
    gin_bindings: Sequence[str],
    dataset: str | None = None,
    env_name: str | None = None,
    shorthands: dict[str, tuple[str, object]] | None = None,
    base_dir: str | None = None,
    cache_dir: str | None = None,
    seed: int | None = None,
    seeds: Sequence[str] | None = None,
    require_gpu: bool = False,
    d4rl_folder: Path | None = None,
) -> Job:
    """`shorthands` gives, by flag, one of the agent's settings and its value."""
    chosen_seeds = configuring.seeds_from_flags(seed, seeds)
    own = [*gin_reader.read_files(gin_files), *gin_reader.read_bindings(gin_bindings)]
    for flag, (name, value) in (shorthands or {}).items():
        own.append(Statement("", ContinuousCQLAgent._gin_name, name, value, f"--{flag}"))
    if env_name is not None:
        for name, value in (("environment_name", env_name), ("version", None)):
            own.append(Statement("", GymEnvironment._gin_name, name, value, "--env_name"))
    gin_reader.check_command(own, "continuous")

    gin_reader.bind(own)  # The environment decides which config lies under them.
    game = GymEnvironment()._game()
    is_demo = dataset is None and (game is None or game.name == _demo.GAME)
    config = _config_of(game) if isinstance(game, d4rl.Task) else None
    config = _CONFIGS / "pendulum.gin" if is_demo else config
    given = gin_reader.read_files([str(config)] if config else [])
    configuring.bind([*given, *own])
    if gin.get_bindings("create_atari_environment").get("game_name"):
        raise BatchRLError("Atari has no continuous actions. Use `batch-rl train`, or --env_name.")

    reading = TransitionDataset()
    if dataset is not None:
        path = folders.local_path(dataset, "--dataset")
    elif is_demo:
        path = _demo.path(frame_cache.folder(cache_dir, "--cache_dir"), reading)
    elif isinstance(game, d4rl.Task):
        path = (d4rl_folder or d4rl.folder()) / d4rl.FILE_NAMES[game.name]
    else:
        raise BatchRLError(
            f"Pass --dataset. Only {_demo.GAME} has a demo, and D4RL's names a file."
        )
    published = {s.name for s in given if not is_demo} - {s.name for s in own}
    # A report must keep weights apart: earlier releases' configs had other ones.
    published.discard(f"{ContinuousCQLAgent._gin_name}.min_q_weight")
    job = Job(
        runner=ContinuousRunner(),
        agent=ContinuousCQLAgent(),
        environment=GymEnvironment(),
        reading=reading,
        dataset=path,
        base_dir=None if base_dir is None else folders.local_path(base_dir, "--base_dir"),
        seeds=chosen_seeds,
        require_gpu=require_gpu,
        demo=is_demo or None,
        published=tuple(sorted(published)),
    )
    gin_reader.check_scopes_were_used(own)
    configuring.mention_idle_bindings(job, own)
    return job


def _config_of(task: d4rl.Task) -> Path:
    own = _CONFIGS / f"{task.robot}_{task.kind.replace('-', '_')}.gin"
    return (
        own
        if own.exists()
        else _CONFIGS / ("antmaze.gin" if task.robot == "antmaze" else "mujoco.gin")
    )
