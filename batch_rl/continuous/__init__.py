"""CQL for continuous actions. The names here are public, in Python and in gin."""

from batch_rl.continuous.agent import ContinuousCQLAgent
from batch_rl.continuous.run_experiment import ContinuousRunner, TransitionDataset

__all__ = ["ContinuousCQLAgent", "ContinuousRunner", "TransitionDataset"]
