"""One measurement of d3rlpy, with the paper's values.

It runs in d3rlpy's environment, so it imports nothing of ours.
"""

import dataclasses
import itertools
import json
import resource
import sys
import time
from typing import Any

import d3rlpy
import gymnasium
import numpy as np
import torch

_NUM_ACTIONS, _STACK = 6, 4
_UPDATES_PER_EPOCH = 10


def _dataset(path: str) -> Any:
    with np.load(path) as steps:
        return d3rlpy.dataset.MDPDataset(
            observations=steps["frames"][:, None],
            actions=steps["actions"],
            rewards=steps["rewards"],
            terminals=steps["game_over"],
            timeouts=steps["is_cut"],
            transition_picker=d3rlpy.dataset.FrameStackTransitionPicker(_STACK),
            action_size=_NUM_ACTIONS,
        )


def _minatar_dataset(path: str) -> Any:
    with np.load(path) as steps:
        return d3rlpy.dataset.MDPDataset(
            observations=np.moveaxis(steps["frames"], -1, 1).astype(np.float32, order="C"),
            actions=steps["actions"],
            rewards=steps["rewards"],
            terminals=steps["game_over"],
            timeouts=steps["is_cut"],
        )


def _minatar_config() -> Any:
    return dataclasses.replace(
        _discrete_config(compile_graph=False),
        encoder_factory=d3rlpy.models.PixelEncoderFactory([[16, 3, 1]], feature_size=128),
        q_func_factory=d3rlpy.models.QRQFunctionFactory(n_quantiles=16),
        observation_scaler=None,
    )


def _small_config() -> Any:
    convolutions = [[8, 8, 4], [16, 4, 2], [16, 3, 1]]
    return dataclasses.replace(
        _discrete_config(compile_graph=False),
        encoder_factory=d3rlpy.models.PixelEncoderFactory(convolutions, feature_size=128),
        q_func_factory=d3rlpy.models.QRQFunctionFactory(n_quantiles=16),
    )


def _discrete_config(compile_graph: bool) -> Any:
    return d3rlpy.algos.DiscreteCQLConfig(
        learning_rate=5e-5,
        optim_factory=d3rlpy.optimizers.AdamFactory(eps=3.125e-4),
        batch_size=32,
        alpha=4.0,
        q_func_factory=d3rlpy.models.QRQFunctionFactory(n_quantiles=200),
        observation_scaler=d3rlpy.preprocessing.PixelObservationScaler(),
        target_update_interval=2000,
        compile_graph=compile_graph,
    )


def _continuous_config(agent_name: str) -> Any:
    """With our networks and batch, and like our CQL with no Lagrange multiplier."""
    if agent_name != "cql":  # Their defaults have two layers of 256, as ours do.
        configs = {"iql": d3rlpy.algos.IQLConfig, "td3_bc": d3rlpy.algos.TD3PlusBCConfig}
        return configs[agent_name](batch_size=256)
    layers = d3rlpy.models.VectorEncoderFactory([256, 256, 256])
    return d3rlpy.algos.CQLConfig(
        actor_encoder_factory=layers,
        critic_encoder_factory=layers,
        batch_size=256,
        n_action_samples=10,
        conservative_weight=5.0,
        alpha_learning_rate=0.0,
    )


def _evaluation_rate(agent: Any, steps: int) -> float:
    spec = gymnasium.envs.registration.EnvSpec("Pong-v0", entry_point="ale_py.env:AtariEnv")
    game = gymnasium.make(spec, game="pong", frameskip=1)
    game = gymnasium.wrappers.AtariPreprocessing(game, noop_max=0)
    game = gymnasium.wrappers.FrameStackObservation(game, _STACK)
    game = gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.wrappers.TimeLimit(game, steps))
    began = time.perf_counter()
    d3rlpy.metrics.evaluate_qlearning_with_environment(agent, game, n_trials=1, epsilon=0.001)
    return float(sum(game.length_queue) / (time.perf_counter() - began))


def measure(
    episodes: str,
    threads: int,
    gpu: bool,
    seconds: float,
    launched: float,
    compile_graph: bool = False,
    vectors: str | None = None,
    agent_name: str = "cql",
    small: bool = False,
) -> dict[str, float]:
    torch.set_num_threads(threads)
    is_minatar = episodes.endswith("minatar.npz")
    if vectors:
        config = _continuous_config(agent_name)
        with np.load(vectors) as steps:
            dataset = d3rlpy.dataset.MDPDataset(**steps)
    elif is_minatar:
        config, dataset = _minatar_config(), _minatar_dataset(episodes)
    else:
        config = _small_config() if small else _discrete_config(compile_graph)
        dataset = _dataset(episodes)
    agent = config.create(device=gpu)
    ends: list[float] = []
    epochs = agent.fitter(
        dataset,
        n_steps=10**9,
        n_steps_per_epoch=_UPDATES_PER_EPOCH,
        logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
        show_progress=False,
        save_interval=10**9,
        callback=lambda *_: ends.append(time.time()),
    )
    list(itertools.islice(epochs, 2))  # Warming up.
    warm = len(ends) - 1
    while ends[-1] - ends[warm] < seconds:
        next(epochs)
    figures = {
        "first_update_seconds": ends[0] - launched,
        "updates_per_second": (len(ends) - 1 - warm) / (ends[-1] - ends[warm]),
    }
    if not (vectors or is_minatar):
        figures["evaluation_steps_per_second"] = _evaluation_rate(agent, steps=1000)
    return figures | {"peak_kib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss}


if __name__ == "__main__":
    print(json.dumps(measure(**json.loads(sys.argv[1]))))
