"""An agent that goes on online from CQL, against one that starts from nothing.

    KERAS_BACKEND=jax python benchmarks/fine_tuning.py runs/minatar runs/minatar/data runs/online

The first two folders are those of `batch-rl sweep reproductions/minatar.toml`.
"""

import subprocess
import sys
from pathlib import Path

from batch_rl import analysis

FROM_NOTHING = ("minq_weight=0.0", "min_replay_history=5000", "epsilon_decay_period=100000")


def batch_rl(*arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "batch_rl", *arguments], check=True)


def main(sweep_dir: Path, data_dir: Path, output: Path) -> None:
    for seed in (1, 2, 3):
        (offline,) = sweep_dir.glob(f"cql/data_fraction=0.1,*/*Breakout*/data_{seed}_seed_{seed}")
        data = output / f"data/{seed}"
        replay = data_dir / f"MinAtar/Breakout-v1/{seed}"
        batch_rl("subset", f"--replay_dir={replay}", "--fraction=0.1", f"--output_dir={data}")
        record = ["record", "--gin_files=configs/minatar/fine_tune.gin", f"--seed={seed}"]
        start = [f"--init_checkpoint_dir={offline}", f"--replay_dir={data}"]
        batch_rl(*record, *start, f"--base_dir={output}/from_cql/{seed}")
        bindings = [f"--gin_bindings=LoggedQuantileAgent.{each}" for each in FROM_NOTHING]
        batch_rl(*record, *bindings, f"--base_dir={output}/from_nothing/{seed}")
    runs = {"From CQL": output / "from_cql", "From nothing": output / "from_nothing"}
    print(analysis.report(runs, output / "report", measure="last"))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
