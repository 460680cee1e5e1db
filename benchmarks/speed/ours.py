"""One measurement of batch_rl with the paper's config, on the back end that KERAS_BACKEND names."""

import contextlib
import json
import resource
import sys
import time

import numpy as np

from batch_rl import backend
from batch_rl.continuous import ContinuousCQLAgent, TransitionDataset
from batch_rl.data.importers.table import Table
from batch_rl.data.importers.table_dataset import TableDataset
from batch_rl.data.sampling import loaders
from batch_rl.data.shards.replay import Replay
from batch_rl.data.store import frame_cache
from batch_rl.data.subsets import selection
from batch_rl.envs import atari
from batch_rl.envs.evaluation import Evaluation
from batch_rl.experiment.trainer import OfflineTrainer
from batch_rl.fixed_replay import FixedReplayQuantileAgent, FixedReplayRunner
from batch_rl.learning.policies import GreedyPolicy, Player
from batch_rl.learning.q_learner import QLearner

_WARM_UPDATES = 20
_EVALUATION_STEPS = 500  # For each emulator.


def select_device(gpu: bool) -> backend.Device:
    device = backend.select_device(0 if gpu else None)
    if gpu and not device.is_gpu:
        sys.exit(f"{backend.name()} finds no GPU.")
    return device


def prepare(
    replay_dir: str, device: backend.Device, precision: str, seeds: int = 1, **path: bool
) -> tuple[QLearner, OfflineTrainer]:
    agent = FixedReplayQuantileAgent(minq_weight=4.0, precision=precision)
    learner = agent.build(atari.SPEC, atari.Game("Pong").num_actions)
    replay = Replay(replay_dir)
    rows = selection.select(replay, selection.resolve(replay))
    data = loaders.AllShards(rows, agent.gamma, frame_cache.folder(None, "the cache"))
    trainer = OfflineTrainer(learner, data, device, batch_size=32, **path)
    for seed in range(seeds):
        trainer.start(seed)
    trainer.begin_iteration(0, poll=lambda: None)
    return learner, trainer


def prepare_continuous(vectors: str, device: backend.Device, precision: str) -> OfflineTrainer:
    with np.load(vectors) as arrays:
        table = Table.of(dict(arrays), "made up")
    reach, batch_size = np.ones(table.action.shape[1]), TransitionDataset.batch_size
    agent = ContinuousCQLAgent(precision=precision, bc_iters=0)
    learner = agent.build(table.observation.shape[1], (-reach, reach), batch_size)
    data = loaders.SingleDataset(TableDataset(table, table.action, agent.gamma))
    trainer = OfflineTrainer(learner, data, device, batch_size=batch_size)
    trainer.start(0)
    trainer.begin_iteration(0, poll=lambda: None)
    return trainer


def _evaluation_rate(policy: GreedyPolicy) -> float:
    count = FixedReplayRunner().num_emulators
    policy.act(np.zeros((count, *atari.SPEC.state_shape), np.uint8))  # Compiles it.
    evaluation = Evaluation(atari.Game("Pong"), count, _EVALUATION_STEPS, 0.001, count)
    began = time.perf_counter()
    scores = evaluation.run(Player(policy), np.random.default_rng(0), lambda _: None)
    return sum(scores.lengths) / (time.perf_counter() - began)


def measure(
    replay_dir: str,
    gpu: bool,
    seconds: float,
    launched: float,
    precision: str = "float32",
    seeds: int = 1,
    vectors: str | None = None,
    **path: bool,
) -> dict[str, float]:
    device, ends, done = select_device(gpu), [], [0]
    with device.as_default():
        if vectors:
            trainer = prepare_continuous(vectors, device, precision)
        else:
            learner, trainer = prepare(replay_dir, device, precision, seeds, **path)
        warm = None
        with contextlib.closing(trainer.advance(range(seeds), 0, 62_500)) as calls:
            for blocks_by_seed in calls:
                ends.append(time.time())
                done.append(done[-1] + sum(block.length for block in blocks_by_seed[0]))
                if warm is None and done[-1] >= _WARM_UPDATES:
                    warm = ends[-1], done[-1]
                if warm and ends[-1] - warm[0] >= seconds:
                    break
        assert warm
        figures = {
            "first_update_seconds": ends[0] - launched,
            "updates_per_second": seeds * (done[-1] - warm[1]) / (ends[-1] - warm[0]),
        }
        if not vectors:
            policy = GreedyPolicy(learner.network, trainer.snapshot(0))
            figures["evaluation_steps_per_second"] = _evaluation_rate(policy)
        return figures | {"peak_kib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss}


if __name__ == "__main__":
    print(json.dumps(measure(**json.loads(sys.argv[1]))))
