"""A module that gin files import."""

from batch_rl.config.online_agents import PQNAgent as PQNAgent
from batch_rl.config.online_agents import PQNLSTMAgent as PQNLSTMAgent
