"""What your own penalty, head, torso, transform or sampler needs. See docs/extending.md."""

from batch_rl import backend
from batch_rl.backend import Tensor
from batch_rl.config import parts  # noqa: F401  It gives the shipped parts their gin names.
from batch_rl.data.batch import Batch
from batch_rl.data.sampling.sampler import ReturnWeighted, Sampler, Transitions
from batch_rl.learning.context import Context, ContinuousContext, Outputs
from batch_rl.learning.heads import Head
from batch_rl.learning.keras_torso import KerasTorso
from batch_rl.learning.layers import conv, dense
from batch_rl.learning.losses import at_action, huber
from batch_rl.learning.penalties import Penalty
from batch_rl.learning.torsos import Torso
from batch_rl.learning.transforms import RandomShift, Transform

__all__ = [
    "Batch",
    "Context",
    "ContinuousContext",
    "Head",
    "KerasTorso",
    "Outputs",
    "Penalty",
    "RandomShift",
    "ReturnWeighted",
    "Sampler",
    "Tensor",
    "Torso",
    "Transform",
    "Transitions",
    "at_action",
    "conv",
    "dense",
    "huber",
    "ops",
]

ops = backend.start().ops  # keras.ops
