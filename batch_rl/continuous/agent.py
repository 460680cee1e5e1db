"""A module that gin files import."""

from batch_rl.config.continuous_agent import ContinuousCQLAgent as ContinuousCQLAgent
