"""One measurement of batch_rl with the paper's config, on the back end that KERAS_BACKEND names."""

import contextlib
import dataclasses
import functools
import json
import resource
import sys
import time
from collections.abc import Callable
from typing import Any

import large_store
import numpy as np

from batch_rl import agents, backend
from batch_rl.continuous import TransitionDataset
from batch_rl.data.importers.continuous_steps import ContinuousSteps
from batch_rl.data.importers.logs import Log, Reading
from batch_rl.data.importers.steps import Steps
from batch_rl.data.sampling import loaders
from batch_rl.data.shards.replay import Replay
from batch_rl.data.store import frame_cache
from batch_rl.data.subsets import selection
from batch_rl.envs import atari
from batch_rl.envs.evaluation import Evaluation, Progress
from batch_rl.fixed_replay import FixedReplayQuantileAgent, FixedReplayRunner
from batch_rl.learning import descriptions
from batch_rl.learning.data_spec import DataSpec
from batch_rl.learning.q_learner import QLearner
from batch_rl.learning.torsos import ConvTorso, SmallConvTorso
from batch_rl.training.offline.trainer import OfflineTrainer
from batch_rl.util import threads

_WARM_UPDATES = 20
_EVALUATION_STEPS = 500  # For each emulator.


def select_device(gpu: bool, precision: str) -> backend.Device:
    device = backend.select_device(0 if gpu else None)
    if gpu and not device.is_gpu:
        sys.exit(f"{backend.name()} finds no GPU.")
    return dataclasses.replace(device, uses_tensorfloat32=gpu and precision == "tensorfloat32")


def learner_and_data(replay_dir: str, precision: str, small: bool = False) -> tuple[QLearner, Any]:
    """Pong's data gets the paper's network or the small one, and grids get MinAtar's."""
    replay = Replay(replay_dir)
    rows = selection.select(replay, selection.resolve(replay))
    sizes: dict[str, Any] = {}
    if not rows.spec.is_pixels:
        sizes = {"torso": SmallConvTorso(), "num_atoms": 16}
    elif small:
        sizes = {"torso": ConvTorso(filters=(8, 16, 16), num_features=128), "num_atoms": 16}
    agent = FixedReplayQuantileAgent(minq_weight=4.0, precision=precision, **sizes)
    dataset, _ = loaders.all_shards([rows], agent.gamma, frame_cache.folder(None, "the cache"))
    learner = agent.build(DataSpec(rows.spec, rows.largest_action + 1))
    return learner, dataset


def prepare(
    replay_dir: str,
    device: backend.Device,
    precision: str,
    seeds: int = 1,
    store_gigabytes: float = 0,
    small: bool = False,
    **path: Any,
) -> tuple[QLearner, OfflineTrainer]:
    learner, data = learner_and_data(replay_dir, precision, small)
    if store_gigabytes:
        data = large_store.InLargeStore(data, int(store_gigabytes * 1e9))
    trainer = OfflineTrainer(learner, loaders.SingleDataset(data), device, batch_size=32, **path)
    for seed in range(seeds):
        trainer.start(seed)
    trainer.begin_iteration(0, poll=lambda: None)
    return learner, trainer


def prepare_continuous(
    vectors: str,
    device: backend.Device,
    precision: str,
    seeds: int = 1,
    agent_name: str = "cql",
    **path: Any,
) -> OfflineTrainer:
    with np.load(vectors) as arrays:
        steps = ContinuousSteps.of(
            Steps.of(Log.of(arrays, "made up"), Reading(action_kind="continuous"))
        )
    size, batch_size = steps.action.shape[1], TransitionDataset.batch_size
    agent = agents.by_name("continuous")[agent_name](precision=precision)
    dataset = steps.dataset(agent.gamma)
    learner = agent.build(DataSpec(dataset.store.spec, 0, (-1.0,) * size, (1.0,) * size))
    data = loaders.SingleDataset(dataset)
    trainer = OfflineTrainer(learner, data, device, batch_size=batch_size, **path)
    for seed in range(seeds):
        trainer.start(seed)
    trainer.begin_iteration(0, poll=lambda: None)
    return trainer


def _evaluation_rate(
    learner: QLearner,
    state: Any,
    device: backend.Device,
    on_progress: Callable[[Progress], None] = lambda _: None,
) -> float:
    """Of a second evaluation, which like all but a run's first finds everything ready."""
    count = FixedReplayRunner().num_emulators
    evaluation = Evaluation(atari.Game("Pong"), count, _EVALUATION_STEPS, 0.001, count)
    with device.as_default():
        actor = descriptions.vector_policy_of(learner.network, state, count if device.is_gpu else 1)
        evaluation.try_out(actor)
        began = time.perf_counter()
        scores = evaluation.run(actor, np.random.default_rng(0), on_progress)
    return sum(scores.lengths) / (time.perf_counter() - began)


def _train_while(
    trainer: OfflineTrainer, seeds: int, start: int, goes_on: Callable[[float], bool]
) -> tuple[int, float]:
    """Gives one seed's updates and their seconds. `goes_on` gets the seconds so far."""
    began, updates = time.perf_counter(), 0
    with contextlib.closing(trainer.advance(range(seeds), start, 10**9)) as calls:
        for blocks_by_seed in calls:
            updates += sum(block.length for block in blocks_by_seed[0])
            if not goes_on(seconds := time.perf_counter() - began):
                return updates, seconds
    raise AssertionError("A billion updates take longer than any measurement.")


def measure(
    replay_dir: str,
    gpu: bool,
    seconds: float,
    launched: float,
    precision: str = "float32",
    seeds: int = 1,
    vectors: str | None = None,
    overlap_evaluation: bool = False,
    **options: Any,
) -> dict[str, float]:
    device = select_device(gpu, precision)
    with device.as_default():
        if vectors:
            trainer = prepare_continuous(vectors, device, precision, seeds, **options)
        else:
            learner, trainer = prepare(replay_dir, device, precision, seeds, **options)
        done, _ = _train_while(trainer, seeds, 0, lambda _: False)
        figures = {"first_update_seconds": time.time() - launched}
        list(trainer.advance(range(seeds), done, _WARM_UPDATES))

        if not vectors and learner.network.spec.is_pixels:
            evaluate = functools.partial(_evaluation_rate, learner, trainer.snapshot(0), device)
            figures["evaluation_steps_per_second"] = evaluate()
        if overlap_evaluation:  # Both rates are then those of the time that they share.
            progress: list[Progress] = []
            beside = threads.start(functools.partial(evaluate, progress.append))
            # Training can starve the evaluation, so the measurement has a time limit.
            updates, took = _train_while(
                trainer, seeds, _WARM_UPDATES, lambda t: t < seconds and not beside.done()
            )
            has_ended, steps_so_far = beside.done(), sum(each.steps for each in progress)
            whole_rate = beside.result()  # Waits for the evaluation, and raises its error.
            rate = whole_rate if has_ended else steps_so_far / took
            figures["evaluation_steps_per_second"] = rate
        else:
            updates, took = _train_while(trainer, seeds, _WARM_UPDATES, lambda t: t < seconds)
        figures["updates_per_second"] = seeds * updates / took
        return figures | {"peak_kib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss}


if __name__ == "__main__":
    print(json.dumps(measure(**json.loads(sys.argv[1]))))
