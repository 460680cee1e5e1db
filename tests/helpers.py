"""What several test files share."""

import dataclasses
import gzip
import json
import math
import sys
from pathlib import Path

import gin
import h5py
import numpy as np
import pytest

from batch_rl.agents.qr_dqn import QuantileHead
from batch_rl.data import ReplayWriter
from batch_rl.data.observations import ObservationSpec
from batch_rl.data.sampling import loaders
from batch_rl.data.sampling.dataset import Dataset
from batch_rl.data.shards import replay as replays
from batch_rl.data.store.frames import FrameStore
from batch_rl.data.store.rows import RowStore
from batch_rl.data.subsets import selection
from batch_rl.learning import cql, networks, optimizers, q_learner, torsos
from batch_rl.training import from_gin

ROOT = Path(__file__).parents[1]
EXCERPTS = ROOT.parent / "shared/data/public/d4rl"  # Not ours to ship.
needs_excerpts = pytest.mark.skipif(not EXCERPTS.is_dir(), reason="D4RL's excerpts are absent")
RECORDED = ROOT / "tests/samples/recorded"
PONG = RECORDED / "Pong/1"
RLLIB = ROOT.parent / "shared/data/rllib"  # RLlib's own test files, which are not ours to ship.
PUBLIC = ROOT.parent / "shared/data/public"  # Excerpts of RL Unplugged and D4RL: likewise.
FORMATS = ROOT / "tests/samples/formats"
GAMMA = 0.9
NO_NOISE = np.zeros((1, 0), np.float32)  # For a block of one update.
TRAIN = [sys.executable, "-um", "batch_rl.fixed_replay.train"]

# The real code paths, at a size that takes a second or two.
TINY = {
    "ConvTorso.filters": (2, 2, 2),
    "ConvTorso.num_features": 4,
    "FixedReplayQuantileAgent.num_atoms": 3,
    "FixedReplayQuantileAgent.target_update_period": 12,
    "WrappedFixedReplayBuffer.batch_size": 4,
    "FixedReplayRunner.num_iterations": 2,
    "FixedReplayRunner.training_steps": 20,
    "FixedReplayRunner.evaluation_steps": 0,
    "FixedReplayRunner.max_steps_per_episode": 80,
    "FixedReplayRunner.num_emulators": 2,
}


def tiny_flags(
    base_dir, bindings=None, replay_dir=PONG, config="configs/quantile_pong.gin", agent="Quantile"
):
    folders = {"base_dir": base_dir, "replay_dir": replay_dir}
    tiny = {
        name.replace("Quantile", agent): value
        for name, value in TINY.items()
        if agent == "Quantile" or not name.endswith("num_atoms")
    }
    return [
        f"--gin_files={config}",
        *(f"--{flag}={path}" for flag, path in folders.items() if path is not None),
        *(f"--gin_bindings={name}={value!r}" for name, value in (tiny | (bindings or {})).items()),
    ]


def online_flags(base_dir, agent="PQNAgent", game="small_games:Counter-v0", bindings=None, **own):
    """For `record`, as small as TINY. `own` are the agent's settings."""
    is_atari = "-v" not in game
    name = "atari_lib.create_atari_environment.game_name"
    values = {
        name if is_atari else "gym_lib.create_gym_environment.environment_name": game,
        "LoggedRunner.num_iterations": 2,
        "LoggedRunner.training_steps": 64,
        "LoggedRunner.evaluation_steps": 0,
        "LoggedRunner.max_steps_per_episode": 20,
        "LoggedRunner.num_emulators": 2,
    }
    small = {"num_envs": 4}
    if agent.startswith("PQN"):
        small |= {"num_steps": 8, "num_minibatches": 2, "update_epochs": 1}
    elif agent.startswith("Logged"):
        small |= {"min_replay_history": 32, "epsilon_decay_period": 64}
        values["WrappedLoggedReplayBuffer.batch_size"] = 4
    if is_atari and agent != "RandomAgent":
        torso = "NormalizedConvTorso" if agent.startswith("PQN") else "ConvTorso"
        values |= {f"{torso}.filters": (2, 2, 2), f"{torso}.num_features": 4}
    values |= {f"{agent}.{key}": value for key, value in (small | own).items()} | (bindings or {})
    return [f"--base_dir={base_dir}", *(f"--gin_bindings={k}={v!r}" for k, v in values.items())]


def overriding(arguments, *flags):
    """A command's arguments, with `flags` in place of any of the same names."""
    names = {flag.partition("=")[0] for flag in flags} - {"--gin_files", "--gin_bindings"}
    return [each for each in arguments if each.partition("=")[0] not in names] + list(flags)


def write_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            if array is not None:
                file[name] = array
    return str(path)


def continuous_flags(base_dir, dataset, bindings=None, **own):
    """As small as TINY. `own` are the agent's settings."""
    values = {
        "TransitionDataset.batch_size": 8,
        "ContinuousRunner.num_iterations": 2,
        "ContinuousRunner.training_steps": 10,
        "ContinuousRunner.evaluation_steps": 2,
        "ContinuousRunner.max_steps_per_episode": 15,
    }
    own = {"hidden_sizes": (8,), "num_random": 2, "bc_iters": 5} | own
    values |= {f"ContinuousCQLAgent.{key}": value for key, value in own.items()} | (bindings or {})
    return [
        "continuous",
        f"--base_dir={base_dir}",
        *[f"--dataset={dataset}"] * bool(dataset),
        *(f"--gin_bindings={name}={value!r}" for name, value in values.items()),
    ]


def manifest_of(folder):
    return json.loads(Path(folder, "replay_logs/manifest.json").read_text())


def job(*files, bindings=(), replay_dir=str(PONG), agent_name=None):
    gin.clear_config()
    request = from_gin.Request(
        gin_files=files,
        gin_bindings=bindings,
        agent_name=agent_name,
        datasets=(replay_dir,) if replay_dir else (),
    )
    return from_gin.replay_job(request)


def recorded_weights(seed, names, shapes):
    rng = np.random.RandomState(seed)
    weights = {}
    for name, shape in zip(names, shapes, strict=True):
        limit = math.sqrt(6 / math.prod(shape[:-1])) if len(shape) > 1 else 0.1
        weights[name] = rng.uniform(-limit, limit, shape).astype(np.float32)
    return weights


def metrics_of(base_dir):
    return [json.loads(line) for line in (base_dir / "metrics.jsonl").read_text().splitlines()]


def newest_checkpoint(base_dir):
    return max((base_dir / "checkpoints").glob("ckpt_*.npz"))


def assert_same_run(actual_dir, expected_dir):
    """Every number but the speed, in the metrics and in the last checkpoint."""
    untimed = [
        [line | {"updates_per_second": None} for line in metrics_of(folder)]
        for folder in (actual_dir, expected_dir)
    ]
    assert untimed[0] == untimed[1]
    assert_same_checkpoint(actual_dir, expected_dir)


def assert_same_checkpoint(actual_dir, expected_dir):
    with (
        np.load(newest_checkpoint(actual_dir)) as actual,
        np.load(newest_checkpoint(expected_dir)) as expected,
    ):
        assert actual.files == expected.files
        for name in set(expected.files) - {"metadata.json"}:
            np.testing.assert_array_equal(actual[name], expected[name], err_msg=name)


def rows_of(folder, fraction=None, rule=None, seed=None, **limits):
    replay = replays.at(folder)
    return selection.select(replay, selection.resolve(replay, fraction, rule, seed), **limits)


def by_dopamines_rule(rows):
    """It leaves out a shard's last steps, even if the episode terminates there."""
    parts = [dataclasses.replace(part, uses_last_steps=False) for part in rows.parts]
    return dataclasses.replace(rows, parts=parts)


def dataset_of(rows, gamma=GAMMA):
    parts = rows.parts_with_transitions
    if not rows.spec.is_pixels:
        return Dataset.of_parts(parts, RowStore.build(parts), gamma)
    return Dataset.of_parts(parts, FrameStore.build(parts, lambda *_: None), gamma)


def small_learner(
    minq_weight=1.0,
    pixel_scale=255.0,
    target_update_period=8000,
    shape=(8, 8, 4),
    num_actions=3,
    rate=0.01,
    epsilon=1e-8,
):
    spec = ObservationSpec.of_frames(shape[:2])
    head = QuantileHead(5, kappa=1.0)
    return q_learner.QLearner(
        networks.QNetwork(
            spec,
            num_actions,
            pixel_scale,
            torsos.ConvTorso(filters=(8, 8, 8), num_features=16),
            head,
        ),
        (cql.Conservative(weight=minq_weight),),
        optimizers.adam(rate, epsilon),
        update_period=4,
        target_update_period=target_update_period,
    )


def every_transition(rows):
    dataset = dataset_of(rows)
    return dataset.gather(np.arange(len(dataset)))


def fingerprint(folder, *share):
    """Counts and checksums by shard, by way of the cache."""
    described = loaders.all_shards([rows_of(folder, *share)], GAMMA, Path("cache"))[1][0]
    return described.model_dump()["shards"]


def write_episodes(folder, episodes, **options):
    with ReplayWriter(folder, **options) as writer:
        for episode in episodes:
            writer.add_episode(episode)
    return Path(folder)


def assert_same_episodes(actual, expected):
    np.testing.assert_equal([vars(e) for e in actual], [vars(e) for e in expected])


def files_of(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])


def read_array(path):
    with gzip.open(path) as file:
        return np.load(file)


def states_at(rows):
    frames = read_array(PONG / "replay_logs/$store$_observation_ckpt.1.gz")
    return np.stack([np.moveaxis(frames[row - 3 : row + 1], 0, -1) for row in rows])


def write_array(path, array):
    with gzip.open(path, "wb", compresslevel=1) as file:
        np.save(file, array)


def set_row(path, row, value):
    array = read_array(path)
    array[row] = value
    write_array(path, array)
