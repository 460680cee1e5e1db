"""Records uniformly random play of Hopper, in D4RL's layout."""

import argparse
from pathlib import Path

import numpy as np

from batch_rl.envs import d4rl, d4rl_recording

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--steps", type=int, default=100_000)
    flags, rng = parser.parse_args(), np.random.default_rng(0)
    d4rl_recording.write(
        flags.file,
        d4rl.Task("hopper-random-v2"),
        lambda _: rng.uniform(-1, 1, (1, 3)).astype(np.float32),
        flags.steps,
        rng,
    )
