"""`train(job)`: the one way in which every kind of run starts or resumes."""

import importlib.util
from pathlib import Path
from typing import Any

from batch_rl import backend
from batch_rl.backend import Device
from batch_rl.compat.tensorboard_logs import TensorBoardLogs
from batch_rl.envs import gyms
from batch_rl.envs.evaluation import Evaluation
from batch_rl.learning import descriptions
from batch_rl.learning.actor_critic import ActorCritic
from batch_rl.learning.networks import QNetwork
from batch_rl.runs import code_identity, run_folder
from batch_rl.runs.metrics import MetricsLog, Mirror
from batch_rl.runs.run_folder import RunFolder
from batch_rl.training import claims, devices
from batch_rl.training.jobs import AnyJob
from batch_rl.training.loop.divergence import ValueBound
from batch_rl.training.loop.evaluator import Evaluator
from batch_rl.training.loop.iterations import IterationLoop
from batch_rl.training.loop.run import Run
from batch_rl.training.offline import processes
from batch_rl.training.offline.recipe import OfflineRecipe
from batch_rl.training.online.recipe import OnlineRecipe
from batch_rl.training.recipes import Recipe, Setup
from batch_rl.util import allocation, console, quiet

_CORES_PER_EVALUATION = 4


def train(job: Any) -> Path | None:
    """Runs a job to its end, and gives its folder. Of several processes, only the first has one."""
    index, count = devices.join(job)
    if index:
        with processes.following():
            recipe, device = OfflineRecipe(job), devices.select(job)
            with device.as_default():
                recipe.follow(device)
        return None
    if count > 1:
        with processes.leading():
            return _train(OfflineRecipe(job, leads=True))
    return _train(OnlineRecipe(job) if job.runner.command == "record" else OfflineRecipe(job))


def _train(recipe: Recipe) -> Path:
    """The cheapest checks come first."""
    job = recipe.job
    device = devices.select(job)
    with claims.claim(job) as claim, device.as_default(), recipe.prepare(claim, device) as setup:
        claim.write_records(
            setup.games[0] if len(setup.games) == 1 else None,
            setup.data,
            devices.describe(job, device),
            setup.initial_weights,
            setup.offline_data,
        )
        _loop(claim, setup, device).run(list(claim.starts.values()))
    return claim.base_dir


def _loop(claim: claims.ClaimedFolders, setup: Setup, device: Device) -> IterationLoop:
    job, cores = claim.job, allocation.cores()
    overlap = job.runner.overlap_evaluation
    if overlap is None:  # Only where evaluation takes no cores from training.
        overlap = cores >= (2 if device.is_gpu else 2 * _CORES_PER_EVALUATION)
    if isinstance(setup.network, ActorCritic):  # So small a policy acts faster on the host.
        device = backend.select_device(None)
    return IterationLoop(
        [_run(claim, setup, seed) for seed in claim.folders],
        setup.trainer,
        Evaluator(_evaluations(job, setup), device, max(1, cores // _CORES_PER_EVALUATION)),
        setup.schedule,
        overlap_evaluation=overlap,
        resume_argument=run_folder.as_argument(claim.base_dir),
    )


def _run(claim: claims.ClaimedFolders, setup: Setup, seed: int) -> Run:
    folder = claim.folders[seed]
    return setup.run_class(
        seed,
        folder,
        MetricsLog(folder.metrics, _mirrors(claim.job, folder)),
        setup.schedule,
        policy=_description(setup),
        demo=claim.job.is_demo,
        prefix=claim.prefix(seed),
        on_line=claim.job.runner.on_iteration,
        bound=_value_bound(claim.job, setup),
    )


def _value_bound(job: AnyJob, setup: Setup) -> ValueBound | None:
    if setup.network and not setup.network.predicts_returns:
        return None
    return ValueBound(setup.largest_reward, job.agent.gamma, job.runner.max_steps_per_episode)


def _description(setup: Setup) -> dict[str, Any]:
    if not setup.network:
        return {}
    description = descriptions.describe(setup.network)
    identities = code_identity.of_network(setup.network)
    if identities:
        description["code_identity"] = identities
    for game in setup.games:
        if (
            isinstance(setup.network, QNetwork)
            and isinstance(game, gyms.Game)
            and game.first_action
        ):
            description["first_action"] = game.first_action
    return description


def _evaluations(job: AnyJob, setup: Setup) -> list[Evaluation]:
    return [
        Evaluation(
            game=game,
            min_steps=job.runner.evaluation_steps,
            max_episode_steps=job.runner.max_steps_per_episode,
            epsilon=setup.epsilon,
            num_emulators=job.runner.num_emulators,
            gamma=job.agent.gamma,
        )
        for game in setup.games
        if job.runner.evaluation_steps
    ]


def _mirrors(job: AnyJob, folder: RunFolder) -> list[Mirror]:
    """The logs that Dopamine's users know, which follow `metrics.jsonl`."""
    update_period = getattr(job.agent, "update_period", 1)
    tensorboard = TensorBoardLogs(folder.path, job.agent.td_loss_name, update_period)
    if not all(map(importlib.util.find_spec, ("dopamine", "tensorflow"))):  # A host with only JAX.
        console.warn("a run's logs/ is not written: it needs Dopamine and TensorFlow.")
        return [tensorboard]
    with quiet.start_up():
        from batch_rl.compat.dopamine_logs import DopamineLogs  # noqa: PLC0415  Starts TensorFlow.
    return [DopamineLogs(folder.path), tensorboard]
