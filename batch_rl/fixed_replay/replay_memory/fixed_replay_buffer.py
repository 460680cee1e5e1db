"""A module that gin files import."""

from batch_rl.config.datasets import WrappedFixedReplayBuffer as WrappedFixedReplayBuffer
