"""Runs a job. The checks come first, the cheapest ones foremost, and then the long work."""

import contextlib
import dataclasses
from pathlib import Path

from batch_rl import _console
from batch_rl.data import selection
from batch_rl.experiment import resuming, run_folder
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
    device_name = _device.describe(job, device)

    name = "demo_" * bool(job.demo) + (job.environment.game_name or "run").lower()
    base_dir = job.base_dir or run_folder.create_under(Path("runs"), name)
    with contextlib.ExitStack() as claims:
        folders, records, starts = {}, {}, {}
        for seed, path in run_folder.paths_by_seed(base_dir, job.seeds).items():
            folder = folders[seed] = claims.enter_context(run_folder.claim(path))
            previous = records[seed] = folder.record_to_resume()
            if previous:
                differences = _record.setting_differences(job, seed, previous)
                folder.refuse_if_any("settings", list(differences))
            starts[seed] = resuming.find_start(folder, job.updates_through)
        from batch_rl.fixed_replay import _initial_weights, _wiring  # They need the tensor library.

        initial = _initial_weights.for_new_runs(job.init_checkpoint_dir, records)
        if job.demo:
            job.demo.announce(job.bindings)
            job.demo.record_if_missing()
        data = data or _data.select(job)
        learner = job.agent._learner(data.rows.observation_shape, data.num_actions)
        if initial:
            initial.check(job.agent, learner.network)
            learner = dataclasses.replace(learner, given=initial.state)
        _introduce(job, data, device_name, folders, base_dir, initial.path if initial else None)

        supply = data.load(job)
        description = supply.description | {"num_actions": data.num_actions}
        for seed, folder in folders.items():
            if previous := records[seed]:
                folder.refuse_if_any("data", list(_record.data_differences(description, previous)))
        for seed, folder in folders.items():
            if len(starts[seed].lines) < job.runner.num_iterations:
                origin = initial.record if initial else None
                record = _record.make(job, seed, description, device_name, records[seed], origin)
                folder.write_record(record, _record.operative_config(job, seed))
                folder.keep_code(job.user_sources)

        with device.as_default():
            _wiring.iterate(job, learner, data, supply, device, base_dir, folders, starts)
            if job.demo and data.game:
                for seed, folder in folders.items():
                    job.demo.conclude(folder, data.game, seed)
        return base_dir


def _introduce(
    job: Job,
    data: Data,
    device: str,
    folders: dict[int, RunFolder],
    base_dir: Path,
    initial_weights: Path | None,
) -> None:
    rows, weight, capacity = data.rows, job.agent.minq_weight, job.buffer.replay_capacity
    shards = f"{len(rows.parts)} shard(s)"
    if is_cut := any(capacity == part.num_rows < part.shard.num_rows for part in rows.parts):
        shards += f", each cut at {capacity:,} rows by replay_capacity"
    if data.num_buffers:
        shards += f", {data.num_buffers} at a time"
    game = data.game.name if data.game else "none, {}x{} frames".format(*rows.frame_shape)
    seeds = f"seed{'s' * (len(folders) > 1)} {', '.join(map(str, folders))}"
    place = str(base_dir)
    if not isinstance(job.seeds, int):
        place += ", with a folder for each seed"
    facts = {
        "Agent": f"{job.agent._gin_name}, minq_weight {weight} ({'CQL' if weight else 'no CQL'})",
        "Game": f"{game}, {data.num_actions} actions, {seeds}",
        "Device": device,
        "Data": f"{rows.num_transitions:,} transitions: {rows.share}, in {shards}",
        "From": rows.replay.folder,
        "Plan": f"{job.runner.num_iterations:,} iteration(s) of {job.updates_through(0):,} updates",
        "Folder": place if job.base_dir else f"{place} (to resume: {run_folder.as_flag(base_dir)})",
    }
    if initial_weights:
        facts["Weights"] = initial_weights
    _console.report(_console.aligned(facts))
    is_whole = rows.share.fraction == 1 and not is_cut and job.agent.replay_suffix is None
    if job.has_original_config and is_whole and not job.demo:
        _console.note(
            "This run trains on all the data in its folder; the CQL code cut it short, whatever "
            "the gin file said. For 1% or 10%, add --gin_files=configs/data_1pct.gin or "
            "--gin_files=configs/data_10pct.gin."
        )
