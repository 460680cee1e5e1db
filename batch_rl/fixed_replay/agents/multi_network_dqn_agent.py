"""A module that gin files import."""

from batch_rl.agents.rem import FixedReplayMultiNetworkDQNAgent as FixedReplayMultiNetworkDQNAgent
