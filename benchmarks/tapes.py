"""Measures tapes: their bytes a step, and the steps a second of packing and of replaying.

Without --replay_dir, it records random play of each game, which is the least compressible. Rates
are by CPU time, on one core, and include reading or caching the frames.

With --atari_py, it instead tries which of RL Unplugged's games pack. Their episodes come from the
emulator that recorded that dataset, as in emulator_verdicts.py.
"""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import emulator_verdicts
import numpy as np

from batch_rl.data import ReplayReader
from batch_rl.data.downloads import rl_unplugged
from batch_rl.data.shards.replay import Replay, is_tape
from batch_rl.data.subsets import selection
from batch_rl.envs import atari, roms
from batch_rl.tapes import packing

_GAMES = ("Pong", "Breakout", "Qbert", "Seaquest", "Asterix")


def replay_rate(tape: str | Path, fraction: float, scratch: Path) -> float:
    """From an empty cache. It counts the steps that are read, though a few more are drawn."""
    began = time.process_time()
    reader = ReplayReader(tape, fraction=fraction, cache_dir=scratch / "cache")
    steps = sum(len(episode.actions) for episode in reader.episodes(fragments=True))
    return steps / (time.process_time() - began)


def measure(source: str, game: str | None, fraction: float, scratch: Path) -> str:
    if is_tape(source):
        return f"replayed at {replay_rate(source, fraction, scratch):,.0f} steps/s"
    path, began = scratch / "data.tape", time.process_time()
    packed = packing.pack(selection.select(Replay(source)), game, path, {})
    pack_rate = packed.steps / (time.process_time() - began)
    shard_bytes = sum(file.stat().st_size for file in Path(source).rglob("*.gz"))
    return (
        f"{packed.steps:,} steps of {packed.game}: {packed.bytes / packed.steps:.2f} bytes a "
        f"step (shards: {shard_bytes / packed.steps:.0f}), {packed.episodes_with_frames} of "
        f"{packed.episodes} episodes keep frames, packed at {pack_rate:,.0f} steps/s, replayed at "
        f"{replay_rate(path, fraction, scratch):,.0f}"
    )


def survey(atari_py_folder: str) -> None:
    sys.path.insert(0, atari_py_folder)
    atari_py = importlib.import_module("atari_py")
    roms.fetch()
    for name in rl_unplugged.GAMES:
        game, outcomes = atari.Game(name).with_dataset_rom(), []
        for episode in emulator_verdicts.record(atari_py, name):
            retraced = packing.retrace(
                game, np.asarray(episode.frames), episode.actions.tolist(), 0
            )
            outcomes.append("packs" if retraced.frames is None else "keeps its frames")
        print(f"{name}: {', '.join(outcomes)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replay_dir", help="Shards to pack and replay, or a tape to replay.")
    parser.add_argument("--game", help="Default: the data's own, or each of the paper's five.")
    parser.add_argument("--steps", type=int, default=30_000, help="Of random play.")
    parser.add_argument("--fraction", type=float, default=1.0, help="Of the tape, to replay.")
    parser.add_argument("--atari_py", help="The unzipped wheel of atari-py 0.2.6.")
    flags = parser.parse_args()
    if flags.atari_py:
        return survey(flags.atari_py)
    os.environ["OMP_NUM_THREADS"] = "1"  # So that all the work is in this process.
    for game in [flags.game] if flags.game or flags.replay_dir else _GAMES:
        with tempfile.TemporaryDirectory() as scratch:
            source = flags.replay_dir or f"{scratch}/data"
            if not flags.replay_dir:
                command = [sys.executable, "-m", "batch_rl", "collect", "--policy=random"]
                command += [f"--game={game}", f"--steps={flags.steps}", f"--output_dir={source}"]
                subprocess.run(command, check=True, capture_output=True)
            print(measure(source, game, flags.fraction, Path(scratch)), flush=True)


if __name__ == "__main__":
    main()
