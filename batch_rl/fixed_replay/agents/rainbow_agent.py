"""A module that gin files import."""

from batch_rl.agents.c51 import FixedReplayRainbowAgent as FixedReplayRainbowAgent
