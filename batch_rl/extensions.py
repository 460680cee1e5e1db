"""What a penalty, a head or a torso of your own is written with. See docs/extending.md."""

from batch_rl import backend
from batch_rl.backend import Tensor
from batch_rl.config import parts  # noqa: F401  It gives KerasTorso its gin name.
from batch_rl.learning.context import Context, Outputs
from batch_rl.learning.heads import Head
from batch_rl.learning.keras_torso import KerasTorso
from batch_rl.learning.layers import conv, dense
from batch_rl.learning.losses import at_action, huber
from batch_rl.learning.penalties import Penalty
from batch_rl.learning.torsos import Torso

__all__ = [
    "Context",
    "Head",
    "KerasTorso",
    "Outputs",
    "Penalty",
    "Tensor",
    "Torso",
    "at_action",
    "conv",
    "dense",
    "huber",
    "ops",
]

ops = backend.start().ops  # keras.ops
