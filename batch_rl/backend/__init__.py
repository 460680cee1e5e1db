"""Internal. The only code that knows which tensor library is underneath Keras.

Take `ops` from here and not from Keras, so that the library starts quietly and with the
job's share of threads.
"""

import os
import sys
from typing import TYPE_CHECKING

from batch_rl.backend._devices import Device, Tensor
from batch_rl.util.errors import BatchRLError


def _choose() -> str:
    """Keras fixes its back end on import. Before that, KERAS_BACKEND outranks keras.json."""
    keras = sys.modules.get("keras")
    if keras is None:
        name, source = os.environ.get("KERAS_BACKEND") or "tensorflow", "KERAS_BACKEND"
    else:
        name, source = keras.config.backend(), "Keras is already imported, and its back end"
    if name not in ("tensorflow", "jax"):
        raise BatchRLError(f"{source} is {name!r}, but batch_rl runs on 'tensorflow' or 'jax'.")
    return name


NAME = _choose()
os.environ["KERAS_BACKEND"] = NAME  # For Keras's import, and for the processes that we start.
if TYPE_CHECKING or NAME == "tensorflow":
    from batch_rl.backend import _tensorflow as _library
else:
    from batch_rl.backend import _jax as _library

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
