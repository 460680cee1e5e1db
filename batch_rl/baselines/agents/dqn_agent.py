"""A module that gin files import."""

from batch_rl.config.online_agents import LoggedDQNAgent as LoggedDQNAgent
