"""Heads say what a network's last layer means, and bring the TD loss that trains it."""

from batch_rl.learning.heads.base import Head
from batch_rl.learning.heads.categorical import CategoricalHead, HLGaussHead
from batch_rl.learning.heads.cloning import BCQHead, CloningHead
from batch_rl.learning.heads.implicit_quantile import ImplicitQuantileHead
from batch_rl.learning.heads.iql import IQLHead
from batch_rl.learning.heads.quantile import QuantileHead
from batch_rl.learning.heads.scalar import EnsembleHead, ScalarHead

__all__ = [
    "BCQHead",
    "CategoricalHead",
    "CloningHead",
    "EnsembleHead",
    "HLGaussHead",
    "Head",
    "IQLHead",
    "ImplicitQuantileHead",
    "QuantileHead",
    "ScalarHead",
]
