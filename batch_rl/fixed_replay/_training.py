"""Runs a job. The checks come first, the cheapest ones foremost, and then the long work."""

from pathlib import Path

from batch_rl import _console
from batch_rl.data import selection
from batch_rl.data.columns import STACK_SIZE
from batch_rl.data.supply import AllRows, RotatingShards
from batch_rl.envs.evaluation import Evaluation
from batch_rl.experiment import resuming, run_folder
from batch_rl.experiment.metrics import MetricsLog
from batch_rl.experiment.run_folder import RunFolder
from batch_rl.fixed_replay import _data, _device, _record
from batch_rl.fixed_replay._data import Data
from batch_rl.fixed_replay._job import Job


def train(job: Job) -> Path:
    # The demo's data may not exist yet, and recording it is long work.
    data, buffer = None if job.demo else _data.select(job), job.buffer
    asked = buffer.data_fraction, buffer.data_rule, buffer.data_seed
    job = job.with_share(data.rows.share if data else selection.resolve(None, *asked))
    device = _device.select(job)

    name = "demo_" * bool(job.demo) + (job.environment.game_name or "run").lower()
    with run_folder.claim(job.base_dir or run_folder.create_under(Path("runs"), name)) as folder:
        previous = folder.record_to_resume()
        if previous:
            folder.refuse_if_any("settings", list(_record.setting_differences(job, previous)))
        start = resuming.find_start(folder, job.updates_through)
        if job.demo:
            job.demo.announce(job.bindings)
            job.demo.record_if_missing()
        data = data or _data.select(job)
        _introduce(job, data, device.description, folder)

        supply = data.load(job)
        description = supply.description | {"num_actions": data.num_actions}
        if previous:
            folder.refuse_if_any("data", list(_record.data_differences(description, previous)))
        if len(start.lines) < job.runner.num_iterations:
            record = _record.make(job, description, device.description, previous)
            folder.write_record(record, _record.operative_config(job))

        with device.as_default():
            _iterate(job, data, supply, folder, start)
            if job.demo and data.game:
                job.demo.conclude(folder, data.game, job.seed)
        return folder.path


def _introduce(job: Job, data: Data, device: str, folder: RunFolder) -> None:
    rows, weight, capacity = data.rows, job.agent.minq_weight, job.buffer.replay_capacity
    shards = f"{len(rows.parts)} shard(s)"
    if any(part.num_rows == capacity for part in rows.parts):
        shards += f", each cut at {capacity:,} rows by replay_capacity"
    if data.num_buffers:
        shards += f", {data.num_buffers} at a time"
    game = data.game.name if data.game else "none, {}x{} frames".format(*rows.frame_shape)
    per_iteration = job.updates_through(0)
    facts = {
        "Agent": f"{job.agent._gin_name}, minq_weight {weight} ({'CQL' if weight else 'no CQL'})",
        "Game": f"{game}, {data.num_actions} actions, seed {job.seed}",
        "Device": device,
        "Data": f"{rows.num_transitions:,} transitions: {rows.share}, in {shards}",
        "From": rows.replay.folder,
        "Plan": f"{job.runner.num_iterations:,} iteration(s) of {per_iteration:,} updates",
        "Folder": folder.path if job.base_dir else f"{folder.path} (to resume: {folder.as_flag()})",
    }
    _console.report(_console.aligned(facts))


def _iterate(
    job: Job, data: Data, supply: AllRows | RotatingShards, folder: RunFolder, start: resuming.Start
) -> None:
    # These import the tensor library, which takes seconds.
    from batch_rl.compat.dopamine_logs import DopamineLogs
    from batch_rl.compat.tensorboard_logs import TensorBoardLogs
    from batch_rl.experiment.loop import IterationLoop, Schedule
    from batch_rl.experiment.trainer import OfflineTrainer

    agent, runner = job.agent, job.runner
    background = None
    if agent.subtract_background and not start.checkpoint:  # A checkpoint holds its own.
        background = supply.dataset(0, poll=lambda: None).median_frame()
    learner = agent._learner((*data.rows.frame_shape, STACK_SIZE), data.num_actions, background)
    tensorboard = TensorBoardLogs(folder.path, agent._td_loss_name, agent.update_period)
    evaluation = None
    if data.game and runner.evaluation_steps:
        evaluation = Evaluation(
            game=data.game,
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
        trainer=OfflineTrainer(learner, supply, job.buffer.batch_size, job.seed),
        schedule=schedule,
        evaluation=evaluation,
        policy=learner.network.describe(),
        seed=job.seed,
        demo=job.demo is not None,
    ).run(start)
