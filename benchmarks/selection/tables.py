"""Trains on the simulated tables, and sets `diagnose`'s estimates beside the true returns.

KERAS_BACKEND=jax python benchmarks/selection/tables.py runs/tables tables.csv
"""

import runpy
import sys
from pathlib import Path
from typing import Any

import gin
import pandas as pd
from checkpoints import diagnosed

import batch_rl
from batch_rl import cli
from batch_rl.data import import_table

SIMULATED = runpy.run_path(str(Path(__file__).parents[2] / "examples/simulated_tables.py"))
EPISODES, GAMMA, SEED = 1000, 0.99, 0  # table.gin and `diagnose` were tuned on other seeds.
NOISES = {"wide": 0.4, "narrow": 0.05}
WEIGHTS = (0.0, 0.03, 0.1, 0.3)
ROLES = ("episode", "action", "reward", "probability", "allowed")


def train(data: Path, folder: Path, weight: float) -> None:
    gin.clear_config()
    bindings = [f"FixedReplayQuantileAgent.minq_weight={weight}", "FixedReplayRunner.keep_every=2"]
    flags = [f"--replay_dir={data}", f"--base_dir={folder}", "--gin_files=configs/table.gin"]
    cli.run("train", [*flags, *(f"--gin_bindings={binding}" for binding in bindings)])


def main(base_dir: Path, output: Path) -> None:
    rows = []
    for world in SIMULATED["WORLDS"]:
        for width, noise in NOISES.items():
            data = base_dir / f"{world}_{width}"
            if not data.exists():
                log = SIMULATED["play"](world, EPISODES, SEED, noise=noise)
                columns: Any = {f"{role}_column": role for role in ROLES}
                import_table(log, data, time_column="day", terminal_column="ended", **columns)
            data_score = SIMULATED["true_return"](world, None, noise=noise)
            for weight in WEIGHTS:
                train(data, folder := base_dir / f"{data.name}_{weight}", weight)
                for row in diagnosed(folder):
                    policy: Any = batch_rl.load_policy(folder, checkpoint=row["updates"])
                    played = SIMULATED["play"](world, 5000, 10**6, policy.decide)
                    truth = {
                        "score": played["reward"].sum() / 5000,
                        "discounted": (played["reward"] * GAMMA ** played["day"]).sum() / 5000,
                        "data_score": data_score,
                    }
                    rows.append({"dataset": data.name, "method": f"CQL {weight}"} | row | truth)
                pd.DataFrame(rows).to_csv(output, index=False, float_format="%.5g")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
