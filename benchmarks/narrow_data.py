"""CQL and its baselines on the demo's data, whose scripted player acts one way 98% of the time.

Run it again to continue, or to print the table again.
"""

import argparse
import statistics
import subprocess
import sys
from pathlib import Path

from batch_rl.experiment import metrics

_SEEDS = (0, 1, 2)
_AGENTS = {
    "cql": [
        "--gin_files=configs/quantile_pong.gin",
        "--gin_bindings=FixedReplayQuantileAgent.minq_weight=4.0",
    ],
    "qr_dqn": ["--gin_files=configs/quantile.gin"],
    "rem": ["--gin_files=configs/rem.gin"],
    "bc": ["--gin_files=configs/bc.gin"],
}


def train(agent: str, folder: Path) -> None:
    flags = [
        *_AGENTS[agent],
        "--gin_bindings=FixedReplayRunner.evaluation_interval=3",  # Only at the end.
        f"--seeds={','.join(map(str, _SEEDS))}",
        f"--base_dir={folder}",
    ]
    command = [sys.executable, "-um", "batch_rl.fixed_replay.train", *flags]
    subprocess.run(command, stdout=sys.stderr, check=True)


def table_row(agent: str, folder: Path) -> str:
    last = [metrics.read(folder / f"seed_{seed}/metrics.jsonl")[-1] for seed in _SEEDS]
    means = {
        key: statistics.fmean(line[key] for line in last)
        for key in ("eval_average_return", "dataset_q", "minq_loss")
    }
    by_seed = ", ".join(f"{line['eval_average_return']:.1f}" for line in last)
    return (
        f"| {agent} | {means['eval_average_return']:.1f} | {by_seed} "
        f"| {means['dataset_q']:.2f} | {means['minq_loss']:.2f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the runs")
    parser.add_argument("--agents", nargs="+", choices=_AGENTS, default=list(_AGENTS))
    flags = parser.parse_args()
    for agent in flags.agents:
        train(agent, flags.folder / agent)
    print("| Agent | Return | By seed | `dataset_q` | `minq_loss` |\n|---|--:|--:|--:|--:|")
    for agent in flags.agents:
        print(table_row(agent, flags.folder / agent))


if __name__ == "__main__":
    main()
