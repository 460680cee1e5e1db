"""A module that gin files import."""

from batch_rl.agents.dqn import FixedReplayDQNAgent as FixedReplayDQNAgent
