"""A module that gin files import."""

from batch_rl.agents.rem import FixedReplayMultiHeadDQNAgent as FixedReplayMultiHeadDQNAgent
