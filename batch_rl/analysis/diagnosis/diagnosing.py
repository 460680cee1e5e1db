"""`diagnose`: judges a run without an emulator."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from batch_rl import backend
from batch_rl.analysis import trained
from batch_rl.analysis.diagnosis import continuous, picture, samples, values
from batch_rl.analysis.diagnosis.samples import Sample
from batch_rl.data.importers import cached_shards, imports
from batch_rl.data.importers.steps import Steps
from batch_rl.data.sampling import loaders
from batch_rl.data.shards.parts import Part
from batch_rl.data.store import frame_cache
from batch_rl.data.subsets import selection
from batch_rl.experiment import checkpoints, metrics
from batch_rl.experiment.metrics import Line
from batch_rl.experiment.stored_networks import Choice
from batch_rl.experiment.trainer import OfflineTrainer
from batch_rl.learning import fitted_q
from batch_rl.learning.arrays import Arrays
from batch_rl.learning.networks import QNetwork
from batch_rl.learning.policies import GreedyPolicy
from batch_rl.util import console, folders, kinds
from batch_rl.util.errors import BatchRLError

_FQE_BATCH_SIZE = 32


def diagnose(
    base_dir: folders.Location,
    *,
    checkpoint: Choice = None,
    replay_dir: folders.Location | None = None,
    held_out_dir: folders.Location | None = None,
    fqe_updates: int = 6000,
    plot: folders.Location | None = None,
    cache_dir: folders.Location | None = None,
    **description: Any,
) -> dict[str, Any]:
    """Judges a run by its data alone, and gives what `batch-rl diagnose --json` prints.

    Args:
        base_dir: a run folder, ours or the original's.
        checkpoint: as for `batch_rl.load_policy`.
        replay_dir: the run's data, if it is not where the run found it.
        held_out_dir: other data of the same game. By default, the episodes that the run left out
            of its own folder.
        fqe_updates: of fitted Q evaluation. 0 skips it.
        plot: a picture file. By default, `diagnosis.png` in the run folder.
        cache_dir: as for training.
        description: `load_policy`'s keywords for the original's checkpoints.
    """
    fqe_updates = kinds.COUNT.check("--fqe_updates", fqe_updates)
    run = trained.open_run(base_dir, checkpoint, description)
    if run.stored.network.memory_size:
        raise BatchRLError("diagnose values single transitions, so it cannot judge an LSTM.")
    plot = run.folder.path / "diagnosis.png" if plot is None else plot
    plot_path = folders.file_to_write(plot, "--plot", folders.PICTURES)
    gamma, cache = run.agent_setting("gamma"), frame_cache.folder(cache_dir, "--cache_dir")
    lines, network = metrics.read(run.folder.metrics), run.stored.network
    are_returns = not isinstance(network, QNetwork) or network.head.uses_target_network

    def draw(on_seen: values.Values) -> None:
        name = f"{run.folder.path.resolve().name}: {run.stored.path.name}"
        picture.draw(plot_path, lines, on_seen, run.caption(name))

    with (device := backend.select_device(0)).as_default():
        if isinstance(network, QNetwork):
            rows = samples.trained_rows(run, replay_dir, cache)
            unseen = Sample.of(_held_out(run, rows, held_out_dir, cache), gamma, cache)
            seen = Sample.of(samples.bounded(rows), gamma, cache)
            assert seen
            policy = GreedyPolicy(network, run.stored.state)
            on_seen = values.measure(policy, seen, "Valuing the training data")
            on_unseen = unseen and values.measure(policy, unseen, "Valuing held-out episodes")
            if are_returns:
                draw(on_seen)
            epsilon = run.agent_setting("epsilon_eval")
            weighed = values.importance_sampling(policy, seen, gamma=gamma, epsilon=epsilon)
            fitted = (
                _fit(network, run.stored.state, seen, gamma, fqe_updates, device)
                if fqe_updates
                else None
            )
            first_steps = _first_steps(policy, seen, fitted, are_returns)
        else:
            judge = continuous.Judge(run, continuous.read(run, replay_dir, is_own=True))
            other = held_out_dir and continuous.read(run, held_out_dir, is_own=False)
            draw(on_seen := judge.values())
            on_unseen = continuous.Judge(run, other).values() if isinstance(other, Steps) else None
            first_steps, weighed = judge.first_steps(), judge.importance_sampling()
    return run.facts | {
        "gamma": gamma,
        "training": on_seen.summary(are_returns=are_returns),
        "held_out": on_unseen and on_unseen.summary(are_returns=are_returns),
        "first_steps": first_steps,
        "importance_sampling": weighed,
        "recommended": _recommendation(run, lines) if are_returns else None,
        "plot": str(plot_path) if are_returns else None,
    }


def _first_steps(
    policy: GreedyPolicy, seen: Sample, fitted: GreedyPolicy | None, are_returns: bool
) -> dict[str, Any]:
    def value_by(estimator: GreedyPolicy) -> float | None:
        return values.mean_at_first_steps(
            seen, lambda s: estimator.q_values(s)[np.arange(len(s)), policy.act(s)]
        )

    observed = seen.returns[seen.first_rows]
    return {
        "episodes": len(seen.first_rows),
        "fqe": fitted and value_by(fitted),
        "own_q": value_by(policy) if are_returns else None,
        "observed_return": values.mean(observed[~np.isnan(observed)]),
    }


def _held_out(
    run: trained.Trained, rows: selection.Selection, location: folders.Location | None, cache: Path
) -> list[Part]:
    if location is None and isinstance(logs := rows.replay.folder, folders.LocalFolder):
        set_aside = logs.path.absolute().parent / imports.HELD_OUT
        if rows.is_own_data and set_aside.is_dir():
            return selection.select(cached_shards.open_replay(set_aside, cache)).parts
    replay = rows.replay if location is None else cached_shards.open_replay(location, cache)
    candidates = selection.select(replay)
    samples.check_fit(candidates, run)
    return samples.held_out(candidates, rows)


def _fit(
    network: QNetwork,
    state: Arrays,
    sample: Sample,
    gamma: float,
    num_updates: int,
    device: backend.Device,
) -> GreedyPolicy:
    learner = fitted_q.FittedQLearner.of(network, state, gamma, num_updates)
    if (backups := num_updates // learner.target_update_period) < fitted_q.backups_needed(gamma):
        console.warn(
            f"with {num_updates:,} updates, fitted Q evaluation sees only the rewards of the next "
            f"{backups} steps. Raise --fqe_updates."
        )
    trainer = OfflineTrainer(
        learner, loaders.SingleDataset(sample.dataset), device, batch_size=_FQE_BATCH_SIZE
    )
    trainer.start(0)
    trainer.begin_iteration(0, poll=lambda: None)
    with console.progress("Fitted Q evaluation", num_updates, "updates") as advance:
        for (blocks,) in trainer.advance([0], 0, num_updates):
            if not math.isfinite(blocks[-1].metric_sums["td_loss"]):
                raise BatchRLError("Fitted Q evaluation diverged. --fqe_updates=0 gives the rest.")
            advance(sum(block.length for block in blocks))
    return GreedyPolicy(learner.network, trainer.snapshot(0))


def _recommendation(run: trained.Trained, lines: Sequence[Line]) -> dict[str, Any] | None:
    """Kumar et al. 2021, "A Workflow for Offline Model-Free Robotic Reinforcement Learning"."""
    if not (peak := metrics.highest(lines, "dataset_q")):
        return None
    path = checkpoints.by_global_step(run.folder.checkpoints).get(peak["updates"])
    return {
        "updates": peak["updates"],
        "iteration": peak["iteration"],
        "dataset_q": peak["dataset_q"],
        "last_dataset_q": lines[-1]["dataset_q"],
        "has_penalty": bool(
            run.agent_setting("minq_weight") or (run.is_continuous and "minq_loss" in peak)
        ),
        # Values start near 0, so on their way down to negative returns the first is the highest.
        "is_only_the_start": peak["iteration"] == 0 and peak["dataset_q"] < 0,
        "checkpoint": path and str(path),
    }
