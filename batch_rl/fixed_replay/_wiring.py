"""Builds the offline trainer from a job's settings, and runs the iteration loop on it."""

import dataclasses

from batch_rl.backend import Device
from batch_rl.data.sampling.supply import AllRows, RotatingShards
from batch_rl.fixed_replay._data import Data
from batch_rl.fixed_replay._job import Job
from batch_rl.launch import looping
from batch_rl.launch.claims import Claim
from batch_rl.learning import descriptions
from batch_rl.learning.q_learner import QLearner


def iterate(
    job: Job,
    claim: Claim,
    learner: QLearner,
    data: Data,
    supply: AllRows | RotatingShards,
    device: Device,
) -> None:
    has_new_run = not all(start.checkpoint for start in claim.starts.values())
    if job.agent.subtract_background and has_new_run and not learner.given:  # Checkpoints hold it.
        background = supply.dataset(0, poll=lambda: None).median_frame()
        background = background if data.rows.holds_vectors else background[..., None]
        learner = dataclasses.replace(learner, given={"background": background})
    trainer = looping.offline_trainer(
        job.runner, learner, supply, device, job.buffer.batch_size, job.buffer.frames_on_device
    )
    looping.iterate(
        claim,
        trainer,
        device,
        schedule=looping.schedule(job, job.runner.checkpoint_seconds),
        evaluation=looping.evaluation(job, data.game, job.agent.epsilon_eval),
        policy=descriptions.describe(learner.network),
    )
