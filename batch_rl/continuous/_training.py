"""Runs a continuous job."""

from pathlib import Path
from typing import Any

from batch_rl.continuous import _data, _demo
from batch_rl.continuous._job import Job
from batch_rl.data.importers.table_dataset import TableDataset
from batch_rl.data.sampling import supply
from batch_rl.envs import d4rl
from batch_rl.launch import claims, devices
from batch_rl.util import console


def train(job: Job) -> Path:
    if job.demo:
        _demo.prepare(job.dataset, job.reading)
    data, device = _data.load(job), devices.select(job)
    from batch_rl.launch import looping  # They need the tensor library.
    from batch_rl.learning import descriptions

    with claims.claim(job) as claim, device.as_default():
        for seed, folder in claim.folders.items():
            if previous := claim.records[seed]:
                before, now = previous["data"]["crc32"], data.description["crc32"]
                changed = [f"{name} differs" for name in now if before[name] != now[name]]
                folder.refuse_if_any("data", changed)
                _mention_earlier_simulator(previous["data"], data.description, folder.path)
        _introduce(job, data, claim, devices.describe(job, device))
        claim.write_records(data.description, devices.describe(job, device))

        batch_size, size = job.reading.batch_size, data.table.observation.shape[1]
        learner = job.agent._learner(size, data.bounds, batch_size)
        rows = supply.Fixed(TableDataset(data.table, data.actions, job.agent.gamma))
        looping.iterate(
            claim,
            looping.offline_trainer(job.runner, learner, rows, device, batch_size),
            device,
            schedule=looping.schedule(job, job.runner.checkpoint_seconds),
            evaluation=looping.evaluation(job, job.game, epsilon=None),
            policy=descriptions.describe(learner.objective.network),
        )
        return claim.base_dir


def _mention_earlier_simulator(before: dict[str, Any], now: dict[str, Any], run: Path) -> None:
    if before.get("simulator_version") != now.get("simulator_version"):
        console.warn(
            f"{run} has so far been evaluated in an earlier simulator, which followed D4RL's less "
            "closely. Its scores from now on do not compare with those. Training is not affected, "
            "and `batch-rl evaluate` scores a checkpoint again."
        )


def _introduce(job: Job, data: _data.Data, claim: claims.Claim, device: str) -> None:
    agent, runner, table = job.agent, job.runner, data.table
    tuning = ""
    if agent.lagrange_thresh >= 0:
        tuning = f", tuned to a threshold of {agent.lagrange_thresh:g}"
    facts = {
        "Agent": f"{agent._gin_name}, min_q_weight {agent.min_q_weight:g}{tuning}",
        "Task": f"{job.game.name if job.game else 'none, so no evaluation'}; observations of "
        f"{table.observation.shape[1]}, actions of {table.action.shape[1]}; {claim.seeds_in_words}",
        "Device": device,
        "Data": f"{data.description['transitions']:,} transitions in {len(table.episodes):,} "
        f"episode(s), whose mean return is {data.description['mean_return']:,.1f}",
        "From": f"{job.dataset} ({table.format})",
        "Plan": f"{runner.num_iterations:,} iteration(s) of {runner.training_steps:,} updates, of "
        f"which the first {agent.bc_iters:,} clone",
        "Folder": claim.place_in_words,
    }
    console.report(console.aligned(facts))
    if job.game and runner.evaluation_steps and d4rl.references(job.game.name):
        console.warn(d4rl.version_warning(job.game.name))
