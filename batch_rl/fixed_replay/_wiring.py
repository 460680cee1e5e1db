"""Builds the iteration loop from a job's settings, and runs it."""

import dataclasses
import importlib.util
from collections.abc import Mapping
from pathlib import Path

from batch_rl import _allocation, _console, _quiet, backend
from batch_rl.backend import Device
from batch_rl.compat.tensorboard_logs import TensorBoardLogs
from batch_rl.envs.evaluation import Evaluation
from batch_rl.experiment import run_folder
from batch_rl.experiment.evaluator import Evaluator
from batch_rl.experiment.loop import IterationLoop
from batch_rl.experiment.metrics import MetricsLog, Mirror
from batch_rl.experiment.resuming import Start
from batch_rl.experiment.run import Run
from batch_rl.experiment.run_folder import RunFolder
from batch_rl.experiment.schedule import Schedule
from batch_rl.experiment.trainer import OfflineTrainer, Supply
from batch_rl.fixed_replay._data import Data
from batch_rl.fixed_replay._job import Job
from batch_rl.learning import descriptions
from batch_rl.learning.q_learner import QLearner

_CORES_PER_EVALUATION = 4


def iterate(
    job: Job,
    learner: QLearner,
    data: Data,
    supply: Supply,
    device: Device,
    base_dir: Path,
    folders: Mapping[int, RunFolder],
    starts: Mapping[int, Start],
) -> None:
    agent, runner, cores = job.agent, job.runner, _allocation.cores()
    has_new_run = not all(start.checkpoint for start in starts.values())
    if agent.subtract_background and has_new_run and not learner.given:  # Checkpoints hold it.
        background = supply.dataset(0, poll=lambda: None).median_frame()
        learner = dataclasses.replace(learner, given={"background": background[..., None]})
    schedule = Schedule(
        num_iterations=runner.num_iterations,
        updates_through=job.updates_through,
        evaluation_interval=runner.evaluation_interval,
        checkpoint_seconds=runner.checkpoint_seconds,
        checkpoints_to_keep=runner.checkpoints_to_keep,
        keep_every=runner.keep_every,
    )
    runs = [
        Run(
            seed,
            folder,
            MetricsLog(folder.metrics, _mirrors(job, folder)),
            schedule,
            policy=descriptions.describe(learner.network),
            demo=job.demo is not None,
            prefix=f"Seed {seed}: " * (len(folders) > 1),
        )
        for seed, folder in folders.items()
    ]
    trainer = OfflineTrainer(
        learner,
        supply,
        device,
        batch_size=job.buffer.batch_size,
        frames_on_device=job.buffer.frames_on_device,
        vectorize_seeds=bool(backend.vectorize)
        and _unless_bound(runner.vectorize_seeds, device.is_gpu),
    )
    has_cores_to_spare = cores >= (2 if device.is_gpu else 2 * _CORES_PER_EVALUATION)
    IterationLoop(
        runs,
        trainer,
        Evaluator(_evaluation(job, data), device, max(1, cores // _CORES_PER_EVALUATION)),
        schedule,
        overlap_evaluation=_unless_bound(runner.overlap_evaluation, has_cores_to_spare),
        resume_flag=run_folder.as_flag(base_dir),
    ).run([starts[seed] for seed in folders])


def _unless_bound(setting: bool | None, suits_machine: bool) -> bool:
    return suits_machine if setting is None else setting


def _evaluation(job: Job, data: Data) -> Evaluation | None:
    if not (data.game and job.runner.evaluation_steps):
        return None
    return Evaluation(
        game=data.game,
        min_steps=job.runner.evaluation_steps,
        max_episode_steps=job.runner.max_steps_per_episode,
        epsilon=job.agent.epsilon_eval,
        num_emulators=job.runner.num_emulators,
    )


def _mirrors(job: Job, folder: RunFolder) -> list[Mirror]:
    tensorboard = TensorBoardLogs(folder.path, job.agent._td_loss_name, job.agent.update_period)
    if not all(map(importlib.util.find_spec, ("dopamine", "tensorflow"))):  # A host with only JAX.
        _console.warn(f"{folder.path / 'logs'} is not written: it needs Dopamine and TensorFlow.")
        return [tensorboard]
    with _quiet.start_up():
        from batch_rl.compat.dopamine_logs import DopamineLogs
    return [DopamineLogs(folder.path), tensorboard]
