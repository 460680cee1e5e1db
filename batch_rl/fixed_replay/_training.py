"""Runs a job. The checks come first, the cheapest ones foremost, and then the long work."""

from pathlib import Path

from batch_rl import _console
from batch_rl.data.dataset import ReplayDataset
from batch_rl.data.selection import Selection
from batch_rl.envs.evaluation import Evaluation
from batch_rl.experiment import resuming, run_folder
from batch_rl.experiment.metrics import MetricsLog
from batch_rl.experiment.run_folder import RunFolder
from batch_rl.fixed_replay import _checks, _record
from batch_rl.fixed_replay._job import Job


def train(job: Job) -> Path:
    # The demo's data may not exist yet, and recording it is long work.
    rows = None if job.demo else _checks.select_rows(job)
    device = _checks.select_device(job)

    name = f"{'demo_' if job.demo else ''}{job.game.name.lower()}"
    with run_folder.claim(job.base_dir or run_folder.create_under(Path("runs"), name)) as folder:
        previous = folder.record_to_resume()
        if previous:
            folder.refuse_if_any("settings", list(_record.setting_differences(job, previous)))
        start = resuming.find_start(folder, job.updates_through)
        if job.demo:
            job.demo.announce(job.bindings)
            job.demo.record_if_missing()
        rows = rows or _checks.select_rows(job)
        _introduce(job, rows, device.description, folder)

        dataset = ReplayDataset(rows, job.agent.gamma)
        if previous:
            folder.refuse_if_any("data", list(_record.data_differences(dataset, previous)))
        if len(start.lines) < job.runner.num_iterations:
            record = _record.make(job, dataset, device.description, previous)
            folder.write_record(record, _record.operative_config(job))

        with device.as_default():
            _iterate(job, dataset, folder, start)
            if job.demo:
                job.demo.conclude(folder, job.game, job.seed)
        return folder.path


def _introduce(job: Job, rows: Selection, device: str, folder: RunFolder) -> None:
    weight = job.agent.minq_weight
    share = (
        "all rows" if rows.fraction == 1 else f"the first {100 * rows.fraction:g}% (rule: prefix)"
    )
    capacity = job.buffer.replay_capacity
    if any(part.num_rows == capacity for part in rows.parts):
        share = f"the first {capacity:,} rows (replay_capacity)"
    per_iteration = job.updates_through(0)
    facts = {
        "Agent": f"{job.agent._gin_name}, minq_weight {weight} ({'CQL' if weight else 'no CQL'})",
        "Game": f"{job.game.name}, {job.game.num_actions} actions, seed {job.seed}",
        "Device": device,
        "Data": f"{rows.num_transitions:,} transitions: {share} of {len(rows.parts)} shard(s)",
        "From": rows.folder,
        "Plan": f"{job.runner.num_iterations:,} iteration(s) of {per_iteration:,} updates",
        "Folder": folder.path if job.base_dir else f"{folder.path} (to resume: {folder.as_flag()})",
    }
    _console.report("\n".join(f"{name + ':':<8}{fact}" for name, fact in facts.items()))


def _iterate(job: Job, dataset: ReplayDataset, folder: RunFolder, start: resuming.Start) -> None:
    # These import the tensor library, which takes seconds.
    from batch_rl.compat.dopamine_logs import DopamineLogs
    from batch_rl.compat.tensorboard_logs import TensorBoardLogs
    from batch_rl.experiment.loop import IterationLoop, Schedule
    from batch_rl.experiment.trainer import OfflineTrainer

    agent, runner = job.agent, job.runner
    learner = agent._learner(dataset, job.game.num_actions)
    tensorboard = TensorBoardLogs(folder.path, agent._td_loss_name, agent.update_period)
    evaluation = Evaluation(
        game=job.game,
        min_steps=runner.evaluation_steps,
        max_episode_steps=runner.max_steps_per_episode,
        epsilon=agent.epsilon_eval,
        num_emulators=runner.num_emulators,
    )
    schedule = Schedule(
        num_iterations=runner.num_iterations,
        updates_through=job.updates_through,
        evaluation_interval=runner.evaluation_interval,
        checkpoint_seconds=runner.checkpoint_seconds,
        checkpoints_to_keep=runner.checkpoints_to_keep,
    )
    IterationLoop(
        folder=folder,
        log=MetricsLog(folder.metrics, [DopamineLogs(folder.path), tensorboard]),
        trainer=OfflineTrainer(learner, dataset, job.buffer.batch_size, job.seed),
        schedule=schedule,
        evaluation=evaluation if runner.evaluation_steps else None,
        policy=learner.network.describe(),
        seed=job.seed,
        demo=job.demo is not None,
    ).run(start)
