"""Offline training on a fixed replay dataset. The names here are public, in Python and in gin."""

from batch_rl.compat.gin_names import AdamOptimizer, AtariEnvironment
from batch_rl.fixed_replay.agents.quantile_agent import FixedReplayQuantileAgent
from batch_rl.fixed_replay.agents.torsos import ConvTorso
from batch_rl.fixed_replay.replay_memory.fixed_replay_buffer import WrappedFixedReplayBuffer
from batch_rl.fixed_replay.run_experiment import FixedReplayRunner

__all__ = [
    "AdamOptimizer",
    "AtariEnvironment",
    "ConvTorso",
    "FixedReplayQuantileAgent",
    "FixedReplayRunner",
    "WrappedFixedReplayBuffer",
]
