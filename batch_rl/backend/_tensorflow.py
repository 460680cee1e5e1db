"""The TensorFlow back end."""

import contextlib
import dataclasses
import os
import platform
import sys
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeAlias, TypeVar, cast

from batch_rl import _allocation
from batch_rl._errors import BatchRLError

Tensor: TypeAlias = Any
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


@contextlib.contextmanager
def _without_start_up_banners() -> Iterator[None]:
    """TensorFlow writes its first lines from C++, before it reads its log level."""
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "0":
        yield
        return
    sys.stderr.flush()
    stderr = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


if platform.machine() == "x86_64":
    # By itself TensorFlow turns oneDNN on only for the newest processors. Older ones gain too.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

with _without_start_up_banners():
    import tensorflow as tf
    from keras import ops as ops

    # These can only be set before TensorFlow's first use. If the program that imports us
    # has already used it, that program's choices stand.
    with contextlib.suppress(RuntimeError):
        tf.config.threading.set_intra_op_parallelism_threads(_allocation.cores())
        tf.config.threading.set_inter_op_parallelism_threads(min(2, _allocation.cores()))
        for _gpu in tf.config.list_physical_devices("GPU"):
            tf.config.experimental.set_memory_growth(_gpu, True)
    # By default, recent GPUs multiply float32 with a 10-bit mantissa.
    tf.config.experimental.enable_tensor_float_32_execution(False)


@dataclasses.dataclass(frozen=True)
class Device:
    name: str
    description: str

    @property
    def is_gpu(self) -> bool:
        return self.name.startswith("/gpu")

    @contextlib.contextmanager
    def as_default(self) -> Iterator[None]:
        try:
            with tf.device(self.name):
                yield
        except (MemoryError, tf.errors.ResourceExhaustedError) as error:
            raise BatchRLError(
                f"Out of memory on {self.name}. Use a smaller batch or network, or stop the "
                "other jobs there."
            ) from error


def select_device(gpu_index: int | None) -> Device:
    """That GPU if it exists; otherwise, or given None, the CPU."""
    gpus = tf.config.get_visible_devices("GPU")
    if gpu_index is None or gpu_index >= len(gpus):
        threads = tf.config.threading.get_intra_op_parallelism_threads() or _allocation.cores()
        return Device("/cpu:0", f"CPU, {threads} thread{'s' * (threads > 1)}")
    model = tf.config.experimental.get_device_details(gpus[gpu_index]).get("device_name", "unnamed")
    return Device(f"/gpu:{gpu_index}", f"GPU {gpu_index}, {model}")


def value_and_grad(
    function: Callable[[Any], tuple[Tensor, _Result]], parameters: Any
) -> tuple[_Result, Any]:
    """For `function(parameters) -> (loss, extras)`, gives the extras and the loss's gradient."""
    with tf.GradientTape() as tape:
        tape.watch(parameters)
        loss, extras = function(parameters)
    return extras, tape.gradient(loss, parameters, unconnected_gradients="zero")


def compile(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Compiles a pure function of tensors to a graph.

    Not with XLA: on a CPU its convolutions are slower than oneDNN's. `fuse` and `fuse_loss`
    mark the parts where XLA wins.
    """
    graph = tf.function(function, autograph=False, reduce_retracing=True)
    return cast(Callable[_Arguments, _Result], graph)


def fuse(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Runs element-wise arithmetic in one pass over memory."""
    fused = tf.function(function, autograph=False, jit_compile=True)
    return cast(Callable[_Arguments, _Result], fused)


def fuse_loss(loss: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    """Fuses a scalar `loss(prediction, target)` with its gradient. The target gets none.

    Differentiating through `fuse` would write every intermediate array to memory.
    """

    @fuse
    def loss_and_gradient(prediction: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        return value_and_grad(lambda p: (value := loss(p, target), value), prediction)

    def fused(prediction: Tensor, target: Tensor) -> tuple[Tensor, Callable[[Tensor], Any]]:
        value, gradient = loss_and_gradient(prediction, target)
        return value, lambda upstream: (upstream * gradient, None)

    return cast(Callable[[Tensor, Tensor], Tensor], tf.custom_gradient(fused))
