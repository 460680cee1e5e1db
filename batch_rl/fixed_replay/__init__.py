"""Offline training on a fixed replay dataset. The names here are public, in Python and in gin."""

from batch_rl.config.datasets import WrappedFixedReplayBuffer
from batch_rl.config.environments import AtariEnvironment, GymEnvironment
from batch_rl.config.offline_agents import (
    FixedReplayBCAgent,
    FixedReplayBCQAgent,
    FixedReplayCustomAgent,
    FixedReplayDQNAgent,
    FixedReplayHLGaussAgent,
    FixedReplayImplicitQuantileAgent,
    FixedReplayIQLAgent,
    FixedReplayMultiHeadDQNAgent,
    FixedReplayMultiNetworkDQNAgent,
    FixedReplayQuantileAgent,
    FixedReplayRainbowAgent,
)
from batch_rl.launch.runners import FixedReplayRunner
from batch_rl.learning.optimizers import AdamOptimizer, RMSPropOptimizer
from batch_rl.learning.torsos import (
    ConvTorso,
    DenseTorso,
    ImpalaTorso,
    NormalizedConvTorso,
    SmallConvTorso,
)

__all__ = [
    "AdamOptimizer",
    "AtariEnvironment",
    "ConvTorso",
    "DenseTorso",
    "FixedReplayBCAgent",
    "FixedReplayBCQAgent",
    "FixedReplayCustomAgent",
    "FixedReplayDQNAgent",
    "FixedReplayHLGaussAgent",
    "FixedReplayIQLAgent",
    "FixedReplayImplicitQuantileAgent",
    "FixedReplayMultiHeadDQNAgent",
    "FixedReplayMultiNetworkDQNAgent",
    "FixedReplayQuantileAgent",
    "FixedReplayRainbowAgent",
    "FixedReplayRunner",
    "GymEnvironment",
    "ImpalaTorso",
    "NormalizedConvTorso",
    "RMSPropOptimizer",
    "SmallConvTorso",
    "WrappedFixedReplayBuffer",
]
