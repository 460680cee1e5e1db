"""Trains d3rlpy as reproductions/d4rl_medium.toml trains our agents, and plays our simulator.

That tells a fault of ours from a short budget. It runs in d3rlpy's environment:

make .venv-d3rlpy/.installed
PYTHONPATH=. .venv-d3rlpy/bin/python benchmarks/d4rl_rival.py cql d4rl/hopper_medium-v2.hdf5
"""

import argparse
from pathlib import Path
from typing import Any

import d3rlpy
import gymnasium
import h5py
import torch

from batch_rl.envs import d4rl_robots

_ROBOTS = {
    "halfcheetah": d4rl_robots.HalfCheetah,
    "hopper": d4rl_robots.Hopper,
    "walker2d": d4rl_robots.Walker2d,
}
_UPDATES_PER_ITERATION = 10_000


def build(agent_name: str, dataset: Any, updates: int) -> Any:
    """Where no value is given, d3rlpy's default is ours."""
    if agent_name == "cql":
        config = d3rlpy.algos.CQLConfig(
            actor_learning_rate=3e-4, temp_learning_rate=3e-4, alpha_learning_rate=0.0
        )
    elif agent_name == "td3_bc":
        scaler = d3rlpy.preprocessing.StandardObservationScaler()
        config = d3rlpy.algos.TD3PlusBCConfig(observation_scaler=scaler)
    else:
        returns = [episode.compute_return() for episode in dataset.episodes]
        decay = d3rlpy.optimizers.CosineAnnealingLRFactory(T_max=updates)
        config = d3rlpy.algos.IQLConfig(
            actor_optim_factory=d3rlpy.optimizers.AdamFactory(lr_scheduler_factory=decay),
            reward_scaler=d3rlpy.preprocessing.MultiplyRewardScaler(
                1000 / (max(returns) - min(returns))
            ),
        )
    return config.create()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agent_name", choices=["cql", "iql", "td3_bc"])
    parser.add_argument("file", type=Path)
    parser.add_argument("--updates", type=int, default=200_000)
    parser.add_argument("--seed", type=int, default=1)
    flags = parser.parse_args()

    torch.set_num_threads(1)
    with h5py.File(flags.file) as file:
        steps = {key: file[key][:] for key in ("observations", "actions", "rewards", "terminals")}
        is_truncated = file["timeouts"][:] & ~steps["terminals"]
    dataset = d3rlpy.dataset.MDPDataset(**steps, timeouts=is_truncated)
    env = gymnasium.wrappers.TimeLimit(_ROBOTS[flags.file.name.partition("_")[0]](), 1000)
    d3rlpy.seed(flags.seed)
    d3rlpy.envs.seed_env(env, flags.seed)
    iterations = build(flags.agent_name, dataset, flags.updates).fitter(
        dataset,
        n_steps=flags.updates,
        n_steps_per_epoch=min(flags.updates, _UPDATES_PER_ITERATION),
        evaluators={"return": d3rlpy.metrics.EnvironmentEvaluator(env)},
        logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
        show_progress=False,
    )
    for iteration, metrics in iterations:
        print(f"Iteration {iteration}: return {metrics['return']:.1f}", flush=True)


if __name__ == "__main__":
    main()
