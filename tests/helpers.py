"""What several test files share."""

import gzip
import json
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
RECORDED = ROOT / "tests/data/recorded"
PONG = RECORDED / "Pong/1"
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


def tiny_flags(base_dir, bindings=None, replay_dir=PONG):
    folders = {"base_dir": base_dir, "replay_dir": replay_dir}
    return [
        "--gin_files=configs/quantile_pong.gin",
        *(f"--{flag}={path}" for flag, path in folders.items() if path is not None),
        *(f"--gin_bindings={name}={value!r}" for name, value in (TINY | (bindings or {})).items()),
    ]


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
    with (
        np.load(newest_checkpoint(actual_dir)) as actual,
        np.load(newest_checkpoint(expected_dir)) as expected,
    ):
        assert actual.files == expected.files
        for name in set(expected.files) - {"metadata.json"}:
            np.testing.assert_array_equal(actual[name], expected[name], err_msg=name)


def read_array(path):
    with gzip.open(path) as file:
        return np.load(file)


def write_array(path, array):
    with gzip.open(path, "wb", compresslevel=1) as file:
        np.save(file, array)


def set_row(path, row, value):
    array = read_array(path)
    array[row] = value
    write_array(path, array)
