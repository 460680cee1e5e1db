"""A module that gin files import."""

from batch_rl.config.datasets import TransitionDataset as TransitionDataset
from batch_rl.launch.runners import ContinuousRunner as ContinuousRunner
