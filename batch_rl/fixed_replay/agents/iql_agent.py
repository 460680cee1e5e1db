"""A module that gin files import."""

from batch_rl.config.offline_agents import FixedReplayIQLAgent as FixedReplayIQLAgent
