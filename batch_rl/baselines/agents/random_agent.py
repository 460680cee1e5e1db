"""A module that gin files import."""

from batch_rl.agents.uniform_random import RandomAgent as RandomAgent
