"""CQL and its baselines for continuous actions. The names here are public, in Python and in gin."""

from batch_rl.agents.continuous_bc import ContinuousBCAgent
from batch_rl.agents.continuous_cql import ContinuousCQLAgent
from batch_rl.agents.continuous_iql import ContinuousIQLAgent
from batch_rl.agents.td3_bc import TD3BCAgent
from batch_rl.config.datasets import TransitionDataset
from batch_rl.training.runners import ContinuousRunner

__all__ = [
    "ContinuousBCAgent",
    "ContinuousCQLAgent",
    "ContinuousIQLAgent",
    "ContinuousRunner",
    "TD3BCAgent",
    "TransitionDataset",
]
