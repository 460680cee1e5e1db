"""Forecasts a sweep's hours, by timing each of its networks for a few seconds."""

import contextlib
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from batch_rl.config import registry
from batch_rl.data import Episode, ReplayWriter
from batch_rl.data.sampling import loaders
from batch_rl.data.shards.replay import Replay
from batch_rl.data.subsets import selection
from batch_rl.envs import atari
from batch_rl.envs.evaluation import Evaluation
from batch_rl.experiment.trainer import OfflineTrainer
from batch_rl.launch import devices
from batch_rl.launch.jobs import AnyJob, ReplayJob
from batch_rl.learning import descriptions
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
        job, done = status.task.job, len(status.lines)
        if not (job.runner.command == "train" and isinstance(job.game, atari.Game)):
            return "Time: not forecast, because only training on Atari data can be timed."
        if (kind := _kind(job)) not in rates:
            console.note(f"Timing {status.task.name} for a few seconds.")
            command = [sys.executable, "-m", __name__]
            request = json.dumps([status.task.cell.config, status.task.replay_dir])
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
        runner = job.runner
        updates = job.end_of_iteration(runner.num_iterations - 1) - job.end_of_iteration(done - 1)
        evaluations = math.ceil((runner.num_iterations - done) / runner.evaluation_interval)
        steps = evaluations * runner.evaluation_steps
        seconds.append(updates / rates[kind]["updates"] + steps / rates[kind]["steps"])

    at_once = max(1, min(width, len(seconds)))
    hours = max(sum(seconds) / at_once, *seconds) / 3600
    speeds = sorted(
        {f"{rate['updates']:,.0f}" for rate in rates.values()}, key=lambda s: (len(s), s)
    )
    decimals = sum(hours < limit for limit in (1, 10))
    return (
        f"Time: about {hours:,.{decimals}f} hours, "
        f"{at_once} job(s) at once, at this machine's {' or '.join(speeds)} updates a second."
    )


def _kind(job: AnyJob) -> str:
    """A key that is equal for jobs that train equally fast."""
    bindings = registry.bindings(job.agent, job.buffer)
    return str([each for each in bindings if any(word in each.name for word in _COSTLY)])


def _measure(job: ReplayJob, scratch: Path) -> dict[str, float]:
    """On made-up frames, so that it works before any data is there."""
    assert job.game
    rng = np.random.default_rng(0)
    frames = rng.integers(256, size=(_FRAMES, *atari.SPEC.shape), dtype=np.uint8)
    with ReplayWriter(scratch / "data") as writer:
        writer.add_episode(Episode(frames, np.zeros(_FRAMES, int), np.zeros(_FRAMES), True))
    rows = loaders.AllShards(selection.select(Replay(scratch / "data")), 0.9, scratch)
    learner = job.agent.build(atari.SPEC, job.game.num_actions)
    device = devices.select(job)
    with device.as_default():
        trainer = OfflineTrainer(learner, rows, device, batch_size=job.buffer.batch_size)
        trainer.start(0)
        trainer.begin_iteration(0, poll=lambda: None)
        list(trainer.advance([0], 0, 20))  # It compiles.
        began, updates = time.perf_counter(), 0
        with contextlib.closing(trainer.advance([0], 20, 10**9)) as calls:
            while (elapsed := time.perf_counter() - began) < _SECONDS:
                updates += sum(block.length for block in next(calls)[0])

        count = job.runner.num_emulators
        player = descriptions.player_of(learner.network, trainer.snapshot(0))
        moments: list[float] = []
        evaluation = Evaluation(job.game, count, _EVALUATION_STEPS, 0.0, count)
        evaluation.run(player, rng, lambda _: moments.append(time.perf_counter()))
    return {"updates": updates / elapsed, "steps": count / float(np.median(np.diff(moments)))}


if __name__ == "__main__":
    fields, replay_dir = json.load(sys.stdin)
    timed = cast(ReplayJob, planning.configure(Config(*fields), replay_dir, ""))
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(_measure(timed, Path(folder))))
