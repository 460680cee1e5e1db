"""Online agents that record all their experience. The names here are public, in Python and gin."""

from batch_rl.config.datasets import WrappedLoggedReplayBuffer
from batch_rl.config.online_agents import (
    LoggedDQNAgent,
    LoggedQuantileAgent,
    PQNAgent,
    PQNLSTMAgent,
    RandomAgent,
)
from batch_rl.launch.runners import LoggedRunner

__all__ = [
    "LoggedDQNAgent",
    "LoggedQuantileAgent",
    "LoggedRunner",
    "PQNAgent",
    "PQNLSTMAgent",
    "RandomAgent",
    "WrappedLoggedReplayBuffer",
]
