"""Online agents that record all their experience. The names here are public, in Python and gin."""

from batch_rl.baselines.agents.dqn_agent import LoggedDQNAgent
from batch_rl.baselines.agents.pqn_agent import PQNAgent, PQNLSTMAgent
from batch_rl.baselines.agents.quantile_agent import LoggedQuantileAgent
from batch_rl.baselines.agents.random_agent import RandomAgent
from batch_rl.baselines.replay_memory.logged_replay_buffer import WrappedLoggedReplayBuffer
from batch_rl.baselines.run_experiment import LoggedRunner

__all__ = [
    "LoggedDQNAgent",
    "LoggedQuantileAgent",
    "LoggedRunner",
    "PQNAgent",
    "PQNLSTMAgent",
    "RandomAgent",
    "WrappedLoggedReplayBuffer",
]
