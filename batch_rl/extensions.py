"""What a penalty or a head of your own is written with. docs/extending.md walks through both."""

from batch_rl import backend
from batch_rl.backend import Tensor
from batch_rl.learning.context import Context, Outputs
from batch_rl.learning.heads import Head
from batch_rl.learning.losses import at_action, huber
from batch_rl.learning.penalties import Penalty

__all__ = ["Context", "Head", "Outputs", "Penalty", "Tensor", "at_action", "huber", "ops"]

ops = backend.start().ops  # keras.ops
