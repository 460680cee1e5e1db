"""Forecasts a sweep's hours, by timing each of its networks for a few seconds."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from batch_rl.config import registry
from batch_rl.data import Episode, ReplayWriter
from batch_rl.data.sampling import supply
from batch_rl.data.shards.replay import Replay
from batch_rl.data.subsets import selection
from batch_rl.envs import atari
from batch_rl.envs.evaluation import Evaluation
from batch_rl.fixed_replay._job import Job as Training
from batch_rl.sweep import planning
from batch_rl.sweep.grid import Config
from batch_rl.sweep.status import Status
from batch_rl.util import console

_SECONDS = 3.0
_FRAMES = 200
_EVALUATION_STEPS = 60  # For each emulator.
# Besides the agent, these decide its speed. Games and weights hardly do.
_COSTLY = ("filters", "num_", "precision", "batch_size", "torso", "head", "penalties", "double_dqn")


def forecast(unfinished: Sequence[Status], width: int, environment: Mapping[str, str]) -> str:
    rates: dict[str, Any] = {}
    seconds = []
    for status in unfinished:
        training, done = status.job.training, len(status.lines)
        if not (isinstance(training, Training) and isinstance(training.game, atari.Game)):
            return "Time: not forecast, because the data is of no Atari game."
        if (kind := _kind(training)) not in rates:
            console.note(f"Timing {status.job.name} for a few seconds.")
            command = [sys.executable, "-m", __name__]
            request = json.dumps([status.job.cell.config, status.job.replay_dir])
            result = subprocess.run(
                command,
                input=request,
                env=os.environ | dict(environment),
                capture_output=True,
                text=True,
            )
            if result.returncode:
                return (
                    f"Time: not forecast. {(result.stderr.splitlines() or ['It was killed.'])[-1]}"
                )
            rates[kind] = json.loads(result.stdout.splitlines()[-1])
        runner = training.runner
        updates = training.updates_through(runner.num_iterations - 1) - training.updates_through(
            done - 1
        )
        steps = (
            -(-(runner.num_iterations - done) // runner.evaluation_interval)
            * runner.evaluation_steps
        )
        seconds.append(updates / rates[kind]["updates"] + steps / rates[kind]["steps"])

    at_once = max(1, min(width, len(seconds)))
    hours = max(sum(seconds) / at_once, *seconds) / 3600
    speeds = sorted(
        {f"{rate['updates']:,.0f}" for rate in rates.values()}, key=lambda s: (len(s), s)
    )
    return (
        f"Time: about {hours:,.{0 if hours >= 10 else 1 if hours >= 1 else 2}f} hours, "
        f"{at_once} job(s) at once, at this machine's {' or '.join(speeds)} updates a second."
    )


def _kind(training: Training) -> str:
    return str(
        [
            b
            for b in registry.bindings(training.agent, training.buffer)
            if any(c in b.name for c in _COSTLY)
        ]
    )


def _measure(training: Training, scratch: Path) -> dict[str, float]:
    """On made-up frames, so that it works before any data is there."""
    from batch_rl.experiment.trainer import OfflineTrainer
    from batch_rl.launch import devices
    from batch_rl.learning.policies import GreedyPolicy

    assert training.game
    rng = np.random.default_rng(0)
    frames = rng.integers(256, size=(_FRAMES, *atari.FRAME_SHAPE), dtype=np.uint8)
    with ReplayWriter(scratch / "data") as writer:
        writer.add_episode(Episode(frames, np.zeros(_FRAMES, int), np.zeros(_FRAMES), True))
    rows = supply.AllRows(selection.select(Replay(scratch / "data")), 0.9, scratch)
    learner = training.agent._learner(atari.OBSERVATION_SHAPE, training.game.num_actions)
    with (device := devices.select(training)).as_default():
        trainer = OfflineTrainer(learner, rows, device, batch_size=training.buffer.batch_size)
        trainer.start(0)
        trainer.begin_iteration(0, poll=lambda: None)
        list(trainer.advance([0], 0, 20))  # It compiles.
        began, updates = time.perf_counter(), 0
        with contextlib.closing(trainer.advance([0], 20, 10**9)) as calls:
            while (elapsed := time.perf_counter() - began) < _SECONDS:
                updates += sum(block.num_updates for block in next(calls)[0])

        count = training.runner.num_emulators
        policy = GreedyPolicy(learner.network, trainer.snapshot(0))
        moments: list[float] = []
        evaluation = Evaluation(training.game, count, _EVALUATION_STEPS, 0.0, count)
        evaluation.run(policy._player(), rng, lambda _: moments.append(time.perf_counter()))
    return {"updates": updates / elapsed, "steps": count / float(np.median(np.diff(moments)))}


if __name__ == "__main__":
    fields, replay_dir = json.load(sys.stdin)
    job = planning.configure(Config(*fields), replay_dir, "")
    assert isinstance(job, Training)
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(_measure(job, Path(folder))))
