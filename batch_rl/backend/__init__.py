"""Internal. The only code that knows which tensor library is underneath Keras.

Take `ops` from here and not from Keras, so that the library starts quietly and with the
job's share of threads.
"""

import os
from typing import TYPE_CHECKING

from batch_rl._errors import BatchRLError
from batch_rl.backend._devices import Device, Tensor

NAME = os.environ["KERAS_BACKEND"] = os.environ.get("KERAS_BACKEND") or "tensorflow"
if TYPE_CHECKING or NAME == "tensorflow":
    from batch_rl.backend import _tensorflow as _library
elif NAME == "jax":
    from batch_rl.backend import _jax as _library
else:
    raise BatchRLError(f"KERAS_BACKEND is {NAME!r}, but batch_rl runs on 'tensorflow' or 'jax'.")

TITLE = _library.TITLE
ops = _library.ops
argmax = _library.argmax
compile = _library.compile
conv = _library.conv
fuse = _library.fuse
matmul = _library.matmul
select_device = _library.select_device
value_and_grad = _library.value_and_grad
vectorize = _library.vectorize

__all__ = [
    "NAME",
    "TITLE",
    "Device",
    "Tensor",
    "argmax",
    "compile",
    "conv",
    "fuse",
    "matmul",
    "ops",
    "select_device",
    "value_and_grad",
    "vectorize",
]
