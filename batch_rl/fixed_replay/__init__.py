"""Offline training on a fixed replay dataset. The names here are public, in Python and in gin."""

from batch_rl.compat.gin_names import AtariEnvironment, GymEnvironment
from batch_rl.compat.optimizers import AdamOptimizer, RMSPropOptimizer
from batch_rl.fixed_replay.agents.bc_agent import FixedReplayBCAgent
from batch_rl.fixed_replay.agents.bcq_agent import FixedReplayBCQAgent
from batch_rl.fixed_replay.agents.custom_agent import FixedReplayCustomAgent
from batch_rl.fixed_replay.agents.dqn_agent import FixedReplayDQNAgent
from batch_rl.fixed_replay.agents.hl_gauss_agent import FixedReplayHLGaussAgent
from batch_rl.fixed_replay.agents.multi_head_dqn_agent import FixedReplayMultiHeadDQNAgent
from batch_rl.fixed_replay.agents.multi_network_dqn_agent import FixedReplayMultiNetworkDQNAgent
from batch_rl.fixed_replay.agents.quantile_agent import FixedReplayQuantileAgent
from batch_rl.fixed_replay.agents.rainbow_agent import FixedReplayRainbowAgent
from batch_rl.fixed_replay.agents.torsos import (
    ConvTorso,
    DenseTorso,
    ImpalaTorso,
    NormalizedConvTorso,
)
from batch_rl.fixed_replay.replay_memory.fixed_replay_buffer import WrappedFixedReplayBuffer
from batch_rl.fixed_replay.run_experiment import FixedReplayRunner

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
    "FixedReplayMultiHeadDQNAgent",
    "FixedReplayMultiNetworkDQNAgent",
    "FixedReplayQuantileAgent",
    "FixedReplayRainbowAgent",
    "FixedReplayRunner",
    "GymEnvironment",
    "ImpalaTorso",
    "NormalizedConvTorso",
    "RMSPropOptimizer",
    "WrappedFixedReplayBuffer",
]
