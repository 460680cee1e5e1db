"""The demo's whole path, in miniature. `benchmarks/demo.py` measures its score at full size."""

import json
import pickle
import shutil
from pathlib import Path

import imageio_ffmpeg
import numpy as np
from helpers import (
    ROOT,
    assert_same_run,
    every_transition,
    metrics_of,
    newest_checkpoint,
    rows_of,
    tiny_flags,
)
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from batch_rl import load_policy
from batch_rl.experiment import checkpoints

SMALL = {"DemoRecording.steps": 400}


def demo_flags(base_dir, bindings=None):
    return tiny_flags(base_dir, SMALL | (bindings or {}), replay_dir=None)


def test_the_demo_records_and_marks_all_that_it_leaves(train):
    out = train(*demo_flags(None, {"FixedReplayRunner.evaluation_steps": 2})).out
    assert out.startswith("DEMO: no --replay_dir was given")
    assert "  FixedReplayQuantileAgent.subtract_background = True\n" in out
    assert "num_atoms" not in out  # The user's binding won, so the demo did not change it.

    (data,) = Path("cache/batch_rl").glob("demo_pong_*")
    assert rows_of(data).num_transitions == 400 - 4  # Four games were cut.

    (run,) = Path("runs").glob("demo_pong_*")
    assert f"DEMO score: mean return {metrics_of(run)[-1]['eval_average_return']:.1f}" in out
    assert all(line["demo"] for line in metrics_of(run))
    assert json.loads((run / "run.json").read_text())["demo"]
    assert checkpoints.load(newest_checkpoint(run)).demo
    assert "# DEMO" in (run / "operative_config.gin").read_text()
    assert pickle.loads((run / "logs/log_1").read_bytes())["iteration_1"]["demo"] == [True]
    assert any(t.startswith("Demo/") for t in EventAccumulator(str(run)).Reload().Tags()["scalars"])

    with Image.open(run / "learning_curve.png") as curve:
        assert curve.format == "PNG"
    assert imageio_ffmpeg.count_frames_and_secs(run / "agent.mp4")[0] == 80


def test_the_demo_learns_to_play_as_its_data_does(train):
    """A policy that ignored the screen would at best always take the commonest action."""
    larger = {
        "ConvTorso.filters": (8, 8, 8),
        "ConvTorso.num_features": 32,
        "WrappedFixedReplayBuffer.batch_size": 32,
        "FixedReplayQuantileAgent.minq_weight": 4.0,
        "FixedReplayRunner.training_steps": 600,
    }
    train(*demo_flags("run", larger))
    (data,) = Path("cache/batch_rl").glob("demo_pong_*")
    batch = every_transition(rows_of(data))
    agreement = np.mean(load_policy("run").act(batch.observation) == batch.action)
    assert agreement > 0.9 > 0.7 > np.bincount(batch.action).max() / len(batch.action)


def test_the_cache_is_reused_and_a_damaged_one_is_recorded_again(train):
    train(*demo_flags("first"), "--cache_dir=mine")
    assert not Path("cache").exists()
    (frames,) = Path("mine").glob("*/replay_logs/*observation*")
    written = frames.stat().st_mtime_ns
    train(*demo_flags("second"), "--cache_dir=mine", "--seed=1")
    assert frames.stat().st_mtime_ns == written

    frames.write_bytes(b"")
    train(*demo_flags("third"), "--cache_dir=mine")
    assert_same_run(Path("third"), Path("first"))


def test_a_stored_recording_of_format_1_serves(train):
    shutil.copytree(ROOT / "tests/samples/formats/cache_v1", "mine")
    before = {path: path.stat().st_mtime_ns for path in Path("mine").rglob("*.gz")}
    assert "396 transitions" in train(*demo_flags("run"), "--cache_dir=mine").out
    assert before and before == {path: path.stat().st_mtime_ns for path in before}
