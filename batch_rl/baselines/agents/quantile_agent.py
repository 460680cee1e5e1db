"""A module that gin files import."""

from batch_rl.agents.qr_dqn import LoggedQuantileAgent as LoggedQuantileAgent
