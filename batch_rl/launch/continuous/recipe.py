"""Builds the trainer of continuous CQL."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from batch_rl.backend import Device
from batch_rl.data.data_record import DataRecord
from batch_rl.data.importers.steps_dataset import StepsDataset
from batch_rl.data.sampling.loaders import SingleDataset
from batch_rl.envs import d4rl
from batch_rl.experiment.trainer import OfflineTrainer
from batch_rl.launch import devices, recipes
from batch_rl.launch.claims import Claim
from batch_rl.launch.continuous import data as continuous_data
from batch_rl.launch.continuous import demo
from batch_rl.launch.jobs import ContinuousJob
from batch_rl.util import console


class ContinuousRecipe:
    def __init__(self, job: ContinuousJob) -> None:
        if job.is_demo:
            demo.prepare(Path(job.dataset), job.buffer)
        self.job, self._data = job, continuous_data.load(job)

    @contextlib.contextmanager
    def prepare(self, claim: Claim, device: Device) -> Iterator[recipes.Setup]:
        job, data, batch_size = self.job, self._data, self.job.buffer.batch_size
        _compare_with_earlier_runs(data.description, claim)
        for start in claim.starts.values():
            if start.checkpoint and not job.game:  # The weights mean nothing within other bounds.
                low, high = (start.checkpoint.policy[key] for key in ("action_low", "action_high"))
                data = dataclasses.replace(data, bounds=(np.array(low, "f4"), np.array(high, "f4")))
        _introduce(job, data, claim, devices.describe(job, device))

        learner = job.agent.build(data.steps.observation.shape[1], data.bounds, batch_size)
        rewards = job.agent.reward_scale * data.steps.reward + job.agent.reward_shift
        yield recipes.Setup(
            trainer=OfflineTrainer(
                learner,
                SingleDataset(StepsDataset(data.steps, data.actions(job), job.agent.gamma)),
                device,
                batch_size=batch_size,
                vectorize_seeds=recipes.vectorizes_seeds(job.runner, device),
            ),
            schedule=recipes.schedule_of(job, job.runner.checkpoint_seconds),
            network=learner.objective.network,
            game=job.game,
            epsilon=None,
            data=data.description,
            largest_reward=lambda: float(np.abs(rewards).max()),
        )


def _compare_with_earlier_runs(now: DataRecord, claim: Claim) -> None:
    for seed, folder in claim.folders.items():
        previous = claim.records[seed]
        if not (previous and previous.data):
            continue
        folder.refuse_if_any("data", previous.data.differences(now))
        if previous.data.simulator_version != now.simulator_version:
            console.warn(
                f"{folder.path} has so far been evaluated in an earlier simulator, which followed "
                "D4RL's less closely. Its scores from now on do not compare with those. Training "
                "is not affected, and `batch-rl evaluate` scores a checkpoint again."
            )


def _introduce(job: ContinuousJob, data: continuous_data.Data, claim: Claim, device: str) -> None:
    agent, runner, steps = job.agent, job.runner, data.steps
    tuning = ""
    if agent.lagrange_thresh >= 0:
        tuning = f", tuned to a threshold of {agent.lagrange_thresh:g}"
    facts = {
        "Agent": f"{agent.gin_name}, min_q_weight {agent.min_q_weight:g}{tuning}",
        "Task": f"{job.game.name if job.game else 'none, so no evaluation'}; observations of "
        f"{steps.observation.shape[1]}, actions of {steps.action.shape[1]}; {claim.seeds_in_words}",
        "Device": device,
        "Data": f"{data.description.transitions:,} transitions in {len(steps.episodes):,} "
        f"episode(s), whose mean return is {data.description.mean_return:,.1f}",
        "From": f"{job.dataset} ({steps.log.format})",
        "Plan": f"{runner.num_iterations:,} iteration(s) of {runner.training_steps:,} updates, of "
        f"which the first {agent.bc_iters:,} clone",
        "Folder": claim.place_in_words,
    }
    console.report(console.aligned(facts))
    if job.game and runner.evaluation_steps and d4rl.references(job.game.name):
        console.warn(d4rl.version_warning(job.game.name))
