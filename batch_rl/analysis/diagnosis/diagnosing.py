"""`diagnose`: judges a run without an emulator."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from batch_rl import backend
from batch_rl.analysis import trained
from batch_rl.analysis.diagnosis import (
    continuous,
    held_out,
    judging,
    ranking,
    samples,
    value_plots,
    values,
)
from batch_rl.analysis.diagnosis.samples import Sample
from batch_rl.analysis.diagnosis.transitions import Transitions
from batch_rl.analysis.trained import Trained
from batch_rl.data.importers import imports
from batch_rl.data.store import frame_cache
from batch_rl.learning.networks import QNetwork
from batch_rl.learning.policies import GreedyPolicy
from batch_rl.runs import checkpoints, diagnoses, metrics
from batch_rl.runs.metrics import Line
from batch_rl.training.stored_networks import Choice
from batch_rl.util import console, folders, kinds
from batch_rl.util.errors import BatchRLError


class _Findings(NamedTuple):
    """What the data shows of one checkpoint, with nothing fitted."""

    on_training: values.Values
    on_held_out: values.Values | None
    first_steps: dict[str, Any]
    importance_sampling: dict[str, Any] | None
    training: Transitions
    held_out: Transitions | None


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
        checkpoint: as for `batch_rl.load_policy`. By default the last is described, and ranked
            among the others that were kept.
        replay_dir: the run's data, if it is not where the run found it.
        held_out_dir: other data of the same game. By default, the episodes that the run left out
            of its own folder.
        fqe_updates: how many updates train each network of fitted Q evaluation. 0 skips it.
        plot: an image file. By default, `diagnosis.png` in the run folder.
        cache_dir: as for training.
        description: `load_policy`'s keywords for the original's checkpoints.

    Returns:
        `ranking` lists each checkpoint's `updates`, `score`, `fqe`, `doubly_robust`, `fit_bias`,
        `leaves_data`, `doubts` and `against_data`. `score` orders the checkpoints of runs on one
        dataset. `data_return` is the behaviour policy's, and `recommended` is an entry or None. On
        images, the estimates, `against_data` and `data_return` are None.

        `training` and `held_out` describe 4,096 transitions each. Cloning has only the first key.

            agreement: how often the policy takes the data's action. If that is far higher in
                training, it has memorised.
            policy_action_q, data_action_q: the mean Q of each. A wide gap with low agreement
                means that it trusts actions that the data does not show.
            observed_return, q_minus_return: the discounted return that followed, and Q's excess
                over it, without the steps shortly before a truncation. Some excess is right, if
                the policy is better than the data's.
            rms_td_error: over one step, by the online network.

        `peak` says where `dataset_q` was highest. In CQL, a value that rises and then falls
        suggests overfitting (Kumar et al. 2021, "A Workflow for Offline Model-Free Robotic
        Reinforcement Learning"). Where returns are negative the first value is often the highest,
        only because values start near 0, and `is_only_the_start` says so.

        `importance_sampling` needs held-out episodes of vectors, with their actions'
        probabilities. The policy is epsilon-greedy, or for continuous actions its Gaussian.
        Over hundreds of steps one episode takes nearly all the weight, so it suits short episodes.

            ordinary: unbiased, but it can vary wildly. None if it overflows.
            weighted: biased, but steadier. None if no episode has weight.
            effective_sample_size: under 30, trust neither.
            mean_weight: 1 on average, if the behaviour policy could do all that this one does.
                Outside 0.5 to 2, trust neither.
            episodes: those that terminated or are as long as the longest, up to a million steps.
    """
    fqe_updates = kinds.COUNT.check("`fqe_updates`", fqe_updates)
    base_dir = folders.local_path(base_dir, "`base_dir`")  # The result is written there.
    run = trained.open_run(base_dir, checkpoint, description)
    if run.stored.games:
        raise BatchRLError("diagnose judges a run of one game. This has several: use `evaluate`.")
    if run.stored.network.memory_size:
        raise BatchRLError("diagnose values single transitions, so it cannot judge an LSTM.")
    plot = run.folder.path / "diagnosis.png" if plot is None else plot
    plot_path = folders.file_to_write(plot, "`plot`", folders.IMAGES)
    gamma, cache = run.agent_setting("gamma"), frame_cache.folder(cache_dir, "`cache_dir`")
    lines, network = metrics.read(run.folder.metrics), run.stored.network
    are_returns = network.predicts_returns

    device = backend.select_device(0)
    with device.as_default():
        if isinstance(network, QNetwork):
            found = _look_at_shards(run, replay_dir, held_out_dir, cache)
        else:
            found = _look_at_steps(run, replay_dir, held_out_dir)
        if are_returns:
            name = f"{run.folder.path.resolve().name}: {run.stored.path.name}"
            value_plots.draw(plot_path, lines, found.on_training, run.caption(name))
        ranks_all = checkpoint is None and Path(base_dir).expanduser().is_dir()
        stored, judged = [run.stored], None
        if fqe_updates:
            stored = ranking.candidates(run, lines) if ranks_all else stored
            judged = judging.judge(
                [each.policy().act for each in stored],
                found.training,
                found.held_out,
                stored=run.stored,
                gamma=gamma,
                num_updates=fqe_updates,
                device=device,
            )

    facts: dict[str, Any] = run.facts | {
        "gamma": gamma,
        "training": found.on_training.summary(are_returns=are_returns),
        "held_out": found.on_held_out and found.on_held_out.summary(are_returns=are_returns),
        "first_steps": found.first_steps | {"fqe": None},
        "importance_sampling": found.importance_sampling,
        "peak": _peak(run, lines) if are_returns else None,
        "data_return": None,
        "ranking": [],
        "recommended": None,
        "plot": str(plot_path) if are_returns else None,
    }
    if judged:
        facts["ranking"] = ranking.ranked(stored, judged)
        best = ranking.best(facts["ranking"])
        if network.spec.is_vector:
            facts["first_steps"]["fqe"] = judged.of_policies[-1].fqe.value
            facts["first_steps"]["observed_return"] = judged.behavior_return.value
            facts["data_return"] = judged.behavior_return._asdict() | {
                "episodes": judged.episodes,
                "are_held_out": judged.are_held_out,
                "are_probabilities_cloned": judged.are_probabilities_cloned,
            }
        else:
            facts["ranking"] = list(map(ranking.without_returns, facts["ranking"]))
            best = best and ranking.without_returns(best)
        facts["recommended"] = _recommendation(run, lines, best)
        if ranks_all and run.stored.position:
            _save(run, facts)
    return facts


def _look_at_shards(
    run: Trained,
    replay_dir: folders.Location | None,
    held_out_dir: folders.Location | None,
    cache: Path,
) -> _Findings:
    network, gamma = run.stored.network, run.agent_setting("gamma")
    assert isinstance(network, QNetwork)
    datasets = samples.trained_rows(run, replay_dir, cache)
    unseen = Sample.of(held_out.find(run, datasets, held_out_dir, cache), gamma, cache)
    seen = Sample.of(samples.bounded([p for rows in datasets for p in rows.parts]), gamma, cache)
    assert seen
    policy = GreedyPolicy(network, run.stored.state)

    def own_q(states: np.ndarray) -> np.ndarray:
        answers = policy.predict(states)
        return np.asarray(answers["q_values"][np.arange(len(states)), answers["actions"]])

    first_steps = {
        "episodes": len(seen.first_rows),
        "own_q": values.mean_at_first_steps(seen, own_q) if network.head.predicts_returns else None,
        "observed_return": values.mean_if_all_known(seen.returns[seen.first_rows]),
    }
    weighed = None
    if unseen and network.spec.is_vector:  # On its training episodes, memorised luck would count.
        epsilon = run.agent_setting("epsilon_eval")
        weighed = values.importance_sampling(policy, unseen, gamma=gamma, epsilon=epsilon)
    return _Findings(
        values.measure(policy, seen, "Valuing the training data"),
        values.measure(policy, unseen, "Valuing held-out episodes") if unseen else None,
        first_steps,
        weighed,
        Transitions.of_sample(seen),
        Transitions.of_sample(unseen) if unseen else None,
    )


def _look_at_steps(
    run: Trained, dataset: folders.Location | None, held_out_dir: folders.Location | None
) -> _Findings:
    own, other = continuous.trained_steps(run, dataset)
    set_aside = Path(dataset or (run.data and run.data.folder) or "", imports.HELD_OUT)
    held_out_dir = held_out_dir or (set_aside if set_aside.is_dir() else None)
    if held_out_dir:
        other = continuous.read(run, held_out_dir)
        continuous.refuse_overlap(own, other, held_out_dir)
    seen = continuous.ValueProbe(run, own)
    unseen = continuous.ValueProbe(run, other) if other.is_transition.any() else None
    return _Findings(
        seen.values(),
        unseen.values() if unseen else None,
        seen.first_steps(),
        unseen.importance_sampling() if unseen else None,
        seen.transitions(),
        unseen.transitions() if unseen else None,
    )


def _peak(run: Trained, lines: Sequence[Line]) -> dict[str, Any] | None:
    """Kumar et al. 2021, "A Workflow for Offline Model-Free Robotic Reinforcement Learning"."""
    peak = metrics.picked(lines, "peak")
    if not peak:
        return None
    path = checkpoints.by_global_step(run.folder.checkpoints).get(peak["updates"])
    return _place_in_run(run, lines, peak["updates"]) | {
        # Values start near 0, so on their way down to negative returns the first is the highest.
        "is_only_the_start": peak["iteration"] == 0 and peak["dataset_q"] < 0,
        "checkpoint": path and str(path),
    }


def _recommendation(
    run: Trained, lines: Sequence[Line], best: dict[str, Any] | None
) -> dict[str, Any] | None:
    """It has the keys of `_peak` too, since programs read those here."""
    return best and _place_in_run(run, lines, best["updates"]) | {"is_only_the_start": False} | best


def _place_in_run(run: Trained, lines: Sequence[Line], updates: int | None) -> dict[str, Any]:
    line = next((line for line in lines if metrics.global_step(line) == updates), {})
    is_penalized = run.agent_setting("minq_weight") or (run.is_continuous and "minq_loss" in line)
    return {
        "updates": updates,
        "iteration": line.get("iteration"),
        "dataset_q": line.get("dataset_q"),
        "last_dataset_q": lines[-1].get("dataset_q") if lines else None,
        "has_penalty": bool(is_penalized),
    }


def _save(run: Trained, facts: dict[str, Any]) -> None:
    try:
        diagnoses.write(run.folder, facts)
    except OSError as error:
        console.warn(f"cannot save the ranking for `checkpoint=recommended`: {error}")
