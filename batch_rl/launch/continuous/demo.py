"""With no data at all: Pendulum, from a scripted controller."""

import textwrap
from pathlib import Path

import numpy as np

from batch_rl.config.datasets import TransitionDataset
from batch_rl.envs import d4rl_recording, gyms, scripted_pendulum
from batch_rl.util import console, safe_files, seeding

GAME = "Pendulum-v1"
_DATA_VERSION = 1  # Names the file: raise it when the recording changes.
_STEPS = 20000
_NOISE = 0.6  # The standard deviation of what is added to its torque.


def path(cache_dir: Path, reading: TransitionDataset) -> Path:
    units = "normalized" if reading.actions_are_normalized else "torques"
    return cache_dir / f"demo_pendulum_v{_DATA_VERSION}_{units}.hdf5"


def prepare(file: Path, reading: TransitionDataset) -> None:
    introduction = (
        f"DEMO: no --dataset was given, so this run learns from {_STEPS:,} steps of a scripted "
        f"controller with noise in {GAME}, with configs/continuous/pendulum.gin under your "
        "settings."
    )
    console.report(textwrap.fill(introduction, 80) + "\n")
    game, rng = gyms.Game(GAME), seeding.generator(0, seeding.Purpose.RECORDING)
    low, high = game.action_bounds

    def act(observation: np.ndarray) -> np.ndarray:
        torque = scripted_pendulum.act(observation) + rng.normal(0, _NOISE)
        return np.asarray(torque.clip(low, high), np.float32)

    file.parent.mkdir(parents=True, exist_ok=True)
    with safe_files.lock(file.with_suffix(".lock"), wait=True):
        if not file.exists():
            unit = float(high[0]) if reading.actions_are_normalized else 1.0
            d4rl_recording.write(file, game, act, _STEPS, rng, unit)
