"""Builds the iteration loop around a trainer, and runs it."""

import importlib.util
from typing import Any

from batch_rl import backend
from batch_rl.backend import Device
from batch_rl.compat.tensorboard_logs import TensorBoardLogs
from batch_rl.envs.evaluation import Evaluation
from batch_rl.envs.games import Game
from batch_rl.experiment import run_folder
from batch_rl.experiment.evaluator import Evaluator
from batch_rl.experiment.loop import IterationLoop, Trainer
from batch_rl.experiment.metrics import MetricsLog, Mirror
from batch_rl.experiment.run import Run
from batch_rl.experiment.run_folder import RunFolder
from batch_rl.experiment.schedule import Schedule
from batch_rl.experiment.trainer import Learner, OfflineTrainer, Supply
from batch_rl.launch.claims import Claim
from batch_rl.launch.jobs import BaseJob
from batch_rl.launch.runner import OfflineRunner
from batch_rl.util import allocation, console, quiet

_CORES_PER_EVALUATION = 4


def schedule(job: BaseJob, checkpoint_seconds: float) -> Schedule:
    return Schedule(
        num_iterations=job.runner.num_iterations,
        updates_through=job.updates_through,
        evaluation_interval=job.runner.evaluation_interval,
        checkpoint_seconds=checkpoint_seconds,
        checkpoints_to_keep=job.runner.checkpoints_to_keep,
        keep_every=job.runner.keep_every,
        how_to_go_on=f"To go on, raise {job.runner._gin_name}.num_iterations.",
    )


def evaluation(job: BaseJob, game: Game | None, epsilon: float | None) -> Evaluation | None:
    if not (game and job.runner.evaluation_steps):
        return None
    return Evaluation(
        game=game,
        min_steps=job.runner.evaluation_steps,
        max_episode_steps=job.runner.max_steps_per_episode,
        epsilon=epsilon,
        num_emulators=job.runner.num_emulators,
    )


def offline_trainer(
    runner: OfflineRunner,
    learner: Learner,
    supply: Supply,
    device: Device,
    batch_size: int,
    frames_on_device: bool | None = None,
) -> OfflineTrainer:
    vectorizes = bool(backend.vectorize) and _unless_bound(runner.vectorize_seeds, device.is_gpu)
    return OfflineTrainer(
        learner,
        supply,
        device,
        batch_size=batch_size,
        frames_on_device=frames_on_device,
        vectorize_seeds=vectorizes,
    )


def iterate(
    claim: Claim,
    trainer: Trainer,
    device: Device,
    *,
    schedule: Schedule,
    evaluation: Evaluation | None,
    policy: dict[str, Any],
    run_class: type[Run] = Run,
) -> None:
    job, cores = claim.job, allocation.cores()
    runs = [
        run_class(
            seed,
            folder,
            MetricsLog(folder.metrics, _mirrors(job, folder)),
            schedule,
            policy=policy,
            demo=job.demo is not None,
            prefix=f"Seed {seed}: " * (len(claim.folders) > 1),
        )
        for seed, folder in claim.folders.items()
    ]
    has_cores_to_spare = cores >= (2 if device.is_gpu else 2 * _CORES_PER_EVALUATION)
    IterationLoop(
        runs,
        trainer,
        Evaluator(evaluation, device, max(1, cores // _CORES_PER_EVALUATION)),
        schedule,
        overlap_evaluation=_unless_bound(job.runner.overlap_evaluation, has_cores_to_spare),
        resume_flag=run_folder.as_flag(claim.base_dir),
    ).run(list(claim.starts.values()))


def _unless_bound(setting: bool | None, suits_machine: bool) -> bool:
    return suits_machine if setting is None else setting


def _mirrors(job: BaseJob, folder: RunFolder) -> list[Mirror]:
    update_period = getattr(job.agent, "update_period", 1)
    tensorboard = TensorBoardLogs(folder.path, job.agent._td_loss_name, update_period)
    if not all(map(importlib.util.find_spec, ("dopamine", "tensorflow"))):  # A host with only JAX.
        console.warn(f"{folder.path / 'logs'} is not written: it needs Dopamine and TensorFlow.")
        return [tensorboard]
    with quiet.start_up():
        from batch_rl.compat.dopamine_logs import DopamineLogs
    return [DopamineLogs(folder.path), tensorboard]
