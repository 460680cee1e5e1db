"""A module that gin files import."""

from batch_rl.config.online_agents import RandomAgent as RandomAgent
