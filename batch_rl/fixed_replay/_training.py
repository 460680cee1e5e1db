"""Runs a job. The checks come first, the cheapest ones foremost, and then the long work."""

import dataclasses
from pathlib import Path

from batch_rl.data.shards import columns
from batch_rl.data.subsets import selection
from batch_rl.fixed_replay import _data
from batch_rl.fixed_replay._data import Data
from batch_rl.fixed_replay._job import Job
from batch_rl.launch import claims, devices
from batch_rl.util import console


def train(job: Job) -> Path:
    # The demo's data may not exist yet, and recording it is long work.
    data, buffer = None if job.demo else _data.select(job), job.buffer
    asked = buffer.data_fraction, buffer.data_rule, buffer.data_seed
    job = job.with_share(data.rows.share if data else selection.resolve(None, *asked))
    job = job.for_observations(data.rows.observation_shape) if data else job
    device = devices.select(job)
    device_name = devices.describe(job, device)

    with claims.claim(job) as claim:
        from batch_rl.fixed_replay import _initial_weights, _wiring  # They need the tensor library.

        initial = _initial_weights.for_new_runs(job.init_checkpoint_dir, claim.records)
        if job.demo:
            job.demo.announce(job.bindings)
            job.demo.record_if_missing()
        data = data or _data.select(job)
        learner = job.agent._learner(data.rows.observation_shape, data.num_actions)
        if initial:
            initial.check(job.agent, learner.network)
            learner = dataclasses.replace(learner, given=initial.state)
        _introduce(job, data, device_name, claim, initial.path if initial else None)

        supply = data.load(job)
        description = supply.description | {"num_actions": data.num_actions}
        for seed, folder in claim.folders.items():
            if previous := claim.records[seed]:
                differences = _data.differences(data.rows, description, previous)
                folder.refuse_if_any("data", list(differences))
                if _data.began_on_early_rewards(data.rows, previous):
                    description["began_on_early_rewards"] = True
                    console.warn(
                        f"{folder.path} began on rewards that were one step early, and goes on "
                        "with aligned ones. For a result on sound data, choose another --base_dir."
                    )
        claim.write_records(description, device_name, initial.record if initial else None)

        with device.as_default():
            _wiring.iterate(job, claim, learner, data, supply, device)
            if job.demo and data.game:
                for seed, folder in claim.folders.items():
                    job.demo.conclude(folder, data.game, seed)
        return claim.base_dir


def _introduce(
    job: Job, data: Data, device: str, claim: claims.Claim, initial_weights: Path | None
) -> None:
    rows, weight, capacity = data.rows, job.agent.minq_weight, job.buffer.replay_capacity
    shards = f"{len(rows.parts)} shard(s)"
    if is_cut := any(capacity == part.num_rows < part.shard.num_rows for part in rows.parts):
        shards += f", each cut at {capacity:,} rows by replay_capacity"
    if data.num_buffers:
        shards += f", {data.num_buffers} at a time"
    frames = columns.in_words(rows.frame_shape) + " frames" * (not rows.holds_vectors)
    game = data.game.name if data.game else f"none, {frames}"
    facts = {
        "Agent": f"{job.agent._gin_name}, minq_weight {weight} ({'CQL' if weight else 'no CQL'})",
        "Game": f"{game}, {data.num_actions} actions, {claim.seeds_in_words}",
        "Device": device,
        "Data": f"{rows.num_transitions:,} transitions: {rows.share}, in {shards}",
        "From": rows.replay.folder,
        "Plan": f"{job.runner.num_iterations:,} iteration(s) of {job.updates_through(0):,} updates",
        "Folder": claim.place_in_words,
    }
    if initial_weights:
        facts["Weights"] = initial_weights
    console.report(console.aligned(facts))
    is_whole = rows.share.fraction == 1 and not is_cut and job.agent.replay_suffix is None
    if job.has_original_config and is_whole and not job.demo:
        console.note(
            "This run trains on all the data in its folder; the CQL code cut it short, whatever "
            "the gin file said. For 1% or 10%, add --gin_files=configs/data_1pct.gin or "
            "--gin_files=configs/data_10pct.gin."
        )
