"""Why CQL exists, on a decision process whose values are known.

A corridor has six rooms and three doors in each. Door `room % 3` pays 1 and leads on; the others
end the episode with nothing. The data only ever takes the right door.
"""

import numpy as np
import pytest
from helpers import write_episodes

from batch_rl import load_policy
from batch_rl.data import Episode
from batch_rl.fixed_replay import (
    AdamOptimizer,
    ConvTorso,
    FixedReplayBCQAgent,
    FixedReplayDQNAgent,
    FixedReplayRunner,
)

ROOMS, GAMMA, SEEDS = np.arange(6), 0.9, (0, 1, 2)
FRAMES = np.random.default_rng(0).integers(256, size=(6, 8, 8), dtype=np.uint8)
IS_RIGHT = np.eye(3, dtype=bool)[ROOMS % 3]
VALUES = (1 - GAMMA ** (6 - ROOMS)) / (1 - GAMMA)  # Of the right doors. The others' are 0.


def trained(agent, **settings):
    """Q-values and actions, by seed and room."""
    episode = Episode(frames=FRAMES, actions=ROOMS % 3, rewards=np.ones(6), game_over=True)
    name = f"{agent.__name__}{list(settings.values())}"
    runner = FixedReplayRunner(num_iterations=1, training_steps=4 * 600, evaluation_steps=0)
    folder = runner.run_experiment(
        agent(
            gamma=GAMMA,
            target_update_period=4 * 30,
            torso=ConvTorso(filters=(8, 8, 8), num_features=32),
            optimizer=AdamOptimizer(learning_rate=0.01, half_life=200),
            **settings,
        ),
        replay_dir=write_episodes(f"data_{name}", [episode] * 3),
        base_dir=name,
        seeds=SEEDS,
    )
    padded = np.concatenate([np.zeros((3, 8, 8), np.uint8), FRAMES])
    states = np.lib.stride_tricks.sliding_window_view(padded, 4, axis=0)
    policies = [load_policy(folder / f"seed_{seed}") for seed in SEEDS]
    return np.array([p.q_values(states) for p in policies]), np.array(
        [p.act(states) for p in policies]
    )


def test_plain_q_learning_overestimates_unseen_actions_and_the_penalty_lowers_them():
    plain, plain_actions = trained(FixedReplayDQNAgent, minq_weight=0.0)
    conservative, actions = trained(FixedReplayDQNAgent, minq_weight=1.0)
    assert (plain[:, ~IS_RIGHT].mean(axis=1) > 1).all()
    assert (plain_actions != ROOMS % 3).any(axis=1).all()

    assert (conservative[:, ~IS_RIGHT].mean(axis=1) < 0).all()
    assert (actions == ROOMS % 3).all()
    for of_seed in conservative:
        assert of_seed[IS_RIGHT] == pytest.approx(VALUES, abs=0.1)


def test_bcq_finds_the_values_and_keeps_to_the_datas_actions():
    q_values, actions = trained(FixedReplayBCQAgent)
    assert (actions == ROOMS % 3).all()
    for of_seed in q_values:
        assert of_seed[IS_RIGHT] == pytest.approx(VALUES, abs=0.1)
