"""Internal. The only code that knows which tensor library is underneath Keras.

Take `ops` from here and not from Keras, so that the library starts quietly and with the
job's share of threads.
"""

import os

from batch_rl._errors import BatchRLError

_NAME = os.environ["KERAS_BACKEND"] = os.environ.get("KERAS_BACKEND") or "tensorflow"
if _NAME != "tensorflow":
    raise BatchRLError(f"KERAS_BACKEND is {_NAME!r}, but batch_rl runs on 'tensorflow'. Unset it.")

from batch_rl.backend._tensorflow import (
    Device,
    Tensor,
    compile,
    fuse,
    fuse_loss,
    ops,
    select_device,
    value_and_grad,
)

__all__ = [
    "Device",
    "Tensor",
    "compile",
    "fuse",
    "fuse_loss",
    "ops",
    "select_device",
    "value_and_grad",
]
