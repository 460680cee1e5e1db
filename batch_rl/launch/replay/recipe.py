"""Builds the trainer of an offline agent on replay shards."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import numpy as np

from batch_rl.agents.offline import FixedReplayAgent
from batch_rl.agents.qr_dqn import FixedReplayQuantileAgent
from batch_rl.backend import Device
from batch_rl.data.shards.subset_spec import SubsetSpec
from batch_rl.envs.games import Game
from batch_rl.experiment.trainer import OfflineTrainer
from batch_rl.launch import devices, recipes, user_parts
from batch_rl.launch.claims import Claim
from batch_rl.launch.jobs import ReplayJob
from batch_rl.launch.replay import data as replay_data
from batch_rl.launch.replay import demo, initial_weights, scaling
from batch_rl.launch.replay.initial_weights import InitialWeights
from batch_rl.learning import descriptions
from batch_rl.learning.networks import QNetwork
from batch_rl.util import console
from batch_rl.util.errors import BatchRLError


class ReplayRecipe:
    def __init__(self, job: ReplayJob) -> None:
        check(job)
        self._data = replay_data.select(job)
        rows = self._data.rows
        self.job = with_subset(job.for_observations(rows.spec), rows.subset)

    @contextlib.contextmanager
    def prepare(self, claim: Claim, device: Device) -> Iterator[recipes.Setup]:
        job, agent = self.job, self.job.agent
        initial = initial_weights.for_new_runs(claim)
        if job.is_demo:
            demo.introduce(job)
        data = replay_data.as_earlier_runs_had_it(self._data, job, claim)

        learner = agent.build(data.rows.spec, data.num_actions)
        network = dataclasses.replace(learner.network, table=data.rows.table)
        if initial:
            initial.check(agent, network)
        user_parts.check(job, dataclasses.replace(learner, network=network), job.buffer.batch_size)
        _introduce(job, data, claim, device, initial.path if initial else None)

        loader = data.load(job)
        description = replay_data.compare_with_earlier_runs(data, loader.description, claim)
        if agent.standardize and not data.rows.spec.is_vector:
            raise BatchRLError(f"{agent.gin_name}.standardize is for vectors, not pictures.")
        if data.rows.spec.is_vector:
            network = scaling.fitted(network, loader.dataset(0, poll=lambda: None), agent)
        if agent.standardize and (earlier := _earlier_network(claim, initial, data.game)):
            network = dataclasses.replace(
                network, standardization=earlier.standardization, reward_unit=earlier.reward_unit
            )
        learner = dataclasses.replace(learner, network=network)

        def median_state() -> np.ndarray:
            return loader.dataset(0, poll=lambda: None).median_state()

        if initial:
            state = initial.state_for(data.game, median_state)
            learner = dataclasses.replace(learner, initial_state=state)
        elif agent.subtract_background and not all(s.checkpoint for s in claim.starts.values()):
            learner = dataclasses.replace(learner, initial_state={"background": median_state()})

        largest_reward = max(rows.largest_reward for rows in (data.rows, *data.mixed_with))
        yield recipes.Setup(
            trainer=OfflineTrainer(
                learner,
                loader,
                device,
                batch_size=job.buffer.batch_size,
                frames_on_device=job.buffer.frames_on_device,
                vectorize_seeds=recipes.vectorizes_seeds(job.runner, device),
            ),
            schedule=recipes.schedule_of(job, job.runner.checkpoint_seconds),
            network=learner.network,
            game=data.game,
            epsilon=agent.epsilon_eval,
            data=description,
            initial_weights=initial.record if initial else None,
            largest_reward=lambda: largest_reward,
        )
        if job.is_demo and data.game:
            for seed, folder in claim.folders.items():
                demo.conclude(folder, data.game, seed)


def _earlier_network(
    claim: Claim, initial: InitialWeights | None, game: Game | None
) -> QNetwork | None:
    """The network whose weights the run goes on from, and whose scales it must keep."""
    described = [start.checkpoint.policy for start in claim.starts.values() if start.checkpoint]
    if initial and not initial.is_of_another_game(game):
        described.append(initial.description)
    return cast(QNetwork, descriptions.rebuild(described[0])) if described else None


def check(job: ReplayJob) -> None:
    """Checks the settings against each other."""
    if job.game is None and (job.runner.evaluation_steps or not job.dataset):
        raise BatchRLError(
            "No game is bound. Add --gin_files=configs/quantile_pong.gin, or bind "
            "atari_lib.create_atari_environment.game_name or "
            "gym_lib.create_gym_environment.environment_name. Data of no game trains with "
            "configs/quantile_own_data.gin."
        )
    if job.runner.training_steps < job.agent.update_period:
        raise BatchRLError(
            f"FixedReplayRunner.training_steps ({job.runner.training_steps}) is less than "
            f"update_period ({job.agent.update_period}), the steps that one update stands for."
        )


def with_subset(job: ReplayJob, subset: SubsetSpec) -> ReplayJob:
    """States what the bindings left to the data, so that the run records what it used."""
    buffer = dataclasses.replace(
        job.buffer, data_fraction=subset.fraction, data_rule=subset.rows_rule, data_seed=subset.seed
    )
    return dataclasses.replace(job, buffer=buffer)


def _penalty_in_words(agent: FixedReplayAgent) -> str:
    weight = agent.minq_weight
    if not weight:
        return f"minq_weight {weight} (no CQL)"
    if isinstance(agent, FixedReplayQuantileAgent):  # Its TD loss is a sum over the atoms.
        ratio = f"{weight / agent.num_atoms:.3g} for each of {agent.num_atoms} atoms"
        return f"minq_weight {weight} (CQL), {ratio}"
    return f"minq_weight {weight} (CQL)"


def _introduce(
    job: ReplayJob, data: replay_data.Data, claim: Claim, device: Device, weights: Path | None
) -> None:
    rows, capacity = data.rows, job.buffer.replay_capacity
    shards = f"{len(rows.parts)} shard(s)"
    if is_cut := any(capacity == part.num_rows < part.shard.num_rows for part in rows.parts):
        shards += f", each cut at {capacity:,} rows by replay_capacity"
    if data.num_buffers:
        shards += f", {data.num_buffers} at a time"
    observations = str(rows.spec) if rows.spec.is_vector else f"{rows.spec} frames"
    game = data.game.name if data.game else f"none, {observations}"
    facts = {
        "Agent": f"{job.agent.gin_name}, {_penalty_in_words(job.agent)}",
        "Game": f"{game}, {data.num_actions} actions, {claim.seeds_in_words}",
        "Device": devices.describe(job, device),
        "Data": f"{rows.num_transitions:,} transitions: {rows.in_words}, in {shards}",
        "From": rows.replay.folder,
        "Plan": f"{job.runner.num_iterations:,} iteration(s) of "
        f"{job.end_of_iteration(0):,} updates",
        "Folder": claim.place_in_words,
    }
    if data.mixed_with:
        mixed = [rows, *data.mixed_with]
        total = sum(each.num_transitions for each in mixed)
        shares = job.buffer.data_weights or [each.num_transitions for each in mixed]
        amount = rows.subset.in_words(sum(each.replay.num_absent_shards for each in mixed))
        facts["Data"] = f"{total:,} transitions: {amount}, in {len(mixed)} folders"
        facts["From"] = ", ".join(
            f"{each.replay.folder} ({share / sum(shares):.0%} of a batch)"
            for each, share in zip(mixed, shares, strict=True)
        )
    if weights:
        facts["Weights"] = weights
    console.report(console.aligned(facts | devices.speed_hint(device, rows.spec)))
    is_whole = rows.subset.fraction == 1 and not is_cut and job.agent.replay_suffix is None
    if job.has_original_config and is_whole and not job.is_demo:
        console.note(
            "This run trains on all the data in its folder; the CQL code cut it short, whatever "
            "the gin file said. For 1% or 10%, add --gin_files=configs/data_1pct.gin or "
            "--gin_files=configs/data_10pct.gin."
        )
