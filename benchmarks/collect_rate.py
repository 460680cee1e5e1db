"""Times `collect --policy=random` against the bare vector emulator, in turn."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np
from ale_py.vector_env import AtariVectorEnv

from batch_rl.envs import atari
from batch_rl.util import allocation

_NUM_ENVS = 16


def bare_rate(game: str, steps: int) -> float:
    """ale-py's own environment, with our settings, and with its start and all else left out."""
    emulator = AtariVectorEnv(
        atari.Game(game).rom_id,
        _NUM_ENVS,
        num_threads=min(_NUM_ENVS, allocation.cores()),
        repeat_action_probability=atari.STICKY_PROBABILITY,
        noop_max=0,
        use_fire_reset=False,
    )
    emulator.reset(seed=0)
    shape = (steps // _NUM_ENVS, _NUM_ENVS)
    actions = np.random.default_rng(0).integers(
        atari.Game(game).num_actions, size=shape, dtype="i4"
    )
    began = time.perf_counter()
    for row in actions:
        emulator.step(row)
    return actions.size / (time.perf_counter() - began)


def collect_rate(game: str, steps: int) -> float:
    """Of the whole command, from its launch until its last shard is on disk."""
    flags = [f"--game={game}", f"--steps={steps}", f"--num_envs={_NUM_ENVS}", "--policy=random"]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "batch_rl", "collect", *flags, f"--output_dir={folder}"]
        began = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return steps / (time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--game", default="Pong")
    parser.add_argument("--steps", type=int, default=200_000)
    parser.add_argument("--rounds", type=int, default=3)
    flags = parser.parse_args()
    ratios = []
    for _ in range(flags.rounds):
        bare, ours = bare_rate(flags.game, flags.steps), collect_rate(flags.game, flags.steps)
        ratios.append(ours / bare)
        print(f"bare {bare:,.0f} steps/s, collect {ours:,.0f}: {ours / bare:.0%}", flush=True)
    print(f"median: {statistics.median(ratios):.0%}")


if __name__ == "__main__":
    main()
