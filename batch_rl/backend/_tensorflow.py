"""The TensorFlow back end. `__init__.py` says what each function is for."""

import contextlib
import contextvars
import functools
import os
import platform
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from batch_rl.backend._devices import Device, Tensor, describe_cpu
from batch_rl.util import allocation, quiet

_CPU_INFO = Path("/proc/cpuinfo")
_BFLOAT16_INSTRUCTIONS = {"avx512_bf16", "amx_bf16", "bf16"}  # The last is Arm's.
_EMULATES_BFLOAT16 = contextvars.ContextVar("emulates_bfloat16", default=False)
_IS_TRAINING_ON_CPU = contextvars.ContextVar("is_training_on_cpu", default=False)

if platform.machine() == "x86_64":
    # By itself TensorFlow turns oneDNN on only for the newest processors. Older ones gain too.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

with quiet.start_up():
    import tensorflow as tf
    from keras import ops as ops

    from batch_rl.backend import _tensorflow_cpu

    # These can only be set before TensorFlow's first use. If the program that imports us
    # has already used it, that program's choices stand.
    with contextlib.suppress(RuntimeError):
        tf.config.threading.set_intra_op_parallelism_threads(allocation.cores())
        tf.config.threading.set_inter_op_parallelism_threads(min(2, allocation.cores()))
        for _gpu in tf.config.list_physical_devices("GPU"):
            tf.config.experimental.set_memory_growth(_gpu, True)
    # By default, recent GPUs multiply float32 with a 10-bit mantissa.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    # A policy is traced once for each of a few batch sizes, which TensorFlow takes for a mistake.
    tf.get_logger().addFilter(lambda record: "tf.function retracing" not in record.getMessage())


class _TensorFlowDevice(Device):
    def compile(self, function: Callable[..., Any]) -> Any:
        def on_cpu(*arguments: Any) -> Any:
            before = _IS_TRAINING_ON_CPU.set(True)
            try:
                return function(*arguments)
            finally:
                _IS_TRAINING_ON_CPU.reset(before)

        return fuse(function) if self.is_gpu else compile(on_cpu)

    @contextlib.contextmanager
    def _scope(self) -> Iterator[None]:
        before = _EMULATES_BFLOAT16.set(not self.has_fast_bfloat16)
        # TensorFlow has one switch for the whole process, so an evaluation in a run uses it too.
        was_on = tf.config.experimental.tensor_float_32_execution_enabled()
        tf.config.experimental.enable_tensor_float_32_execution(self.uses_tensorfloat32)
        try:
            with tf.device(self.name):
                yield
        finally:
            tf.config.experimental.enable_tensor_float_32_execution(was_on)
            _EMULATES_BFLOAT16.reset(before)

    def _put(self, array: np.ndarray) -> Tensor:
        return tf.identity(array)

    def _allocate(self, num_bytes: int) -> None:
        float(tf.zeros(num_bytes // 4 + 1)[0])

    def _is_out_of_memory(self, error: Exception) -> bool:
        # A copy to a full GPU fails with an InternalError.
        return isinstance(error, MemoryError | tf.errors.ResourceExhaustedError) or (
            isinstance(error, tf.errors.InternalError)
            and "Dst tensor is not initialized" in str(error)
        )


def select_device(gpu_index: int | None) -> Device:
    gpus = tf.config.get_visible_devices("GPU")
    if gpu_index is None or gpu_index >= len(gpus):
        threads = tf.config.threading.get_intra_op_parallelism_threads() or allocation.cores()
        features = _CPU_INFO.read_text().split() if _CPU_INFO.exists() else []
        has_one_dnn = os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0"
        has_bfloat16 = has_one_dnn and not _BFLOAT16_INSTRUCTIONS.isdisjoint(features)
        return _TensorFlowDevice("/cpu:0", describe_cpu(threads), False, has_bfloat16)
    details = tf.config.experimental.get_device_details(gpus[gpu_index])
    description = f"GPU {gpu_index}, {details.get('device_name', 'unnamed')}"
    has_bfloat16 = details.get("compute_capability", (8, 0)) >= (8, 0)
    return _TensorFlowDevice(f"/gpu:{gpu_index}", description, True, has_bfloat16)


def argmax(values: Tensor, axis: int) -> Tensor:
    """Keras's argmax tells 0.0 from -0.0 in a way that ONNX cannot express."""
    return tf.argmax(values, axis, output_type=tf.int32)


def take_from_each(arrays: Tensor, indices: Tensor) -> Tensor:
    return tf.gather(arrays, indices, batch_dims=1)


def scale(observation: Tensor, background: Tensor, divisor: float) -> Tensor:
    pixels = _tensorflow_cpu.Pixels(observation, background, divisor)
    scaled = pixels.scaled()
    if _IS_TRAINING_ON_CPU.get():
        scaled.pixels = pixels  # If only `conv` uses them, the graph never computes the floats.
    return scaled


def conv(inputs: Tensor, kernel: Tensor, stride: int, padding: str = "same") -> Tensor:
    pixels = getattr(inputs, "pixels", None)  # `scale` sets it.
    if pixels and pixels.can_skip_background(kernel, stride):
        plain_conv = functools.partial(conv, kernel=kernel, stride=stride, padding=padding)
        return _tensorflow_cpu.conv(pixels, kernel, padding, plain_conv)
    if inputs.shape[0] == 1:
        # oneDNN can take 40 times as long for one image as for two, so it gets a copy too.
        return conv(tf.concat([inputs, inputs], axis=0), kernel, stride, padding)[:1]
    convolve = functools.partial(
        ops.conv, strides=stride, padding=padding, data_format="channels_last"
    )
    return _product(convolve, inputs, kernel)


def matmul(inputs: Tensor, kernel: Tensor) -> Tensor:
    return _product(ops.matmul, inputs, kernel)


def _product(multiply: Callable[[Tensor, Tensor], Tensor], left: Tensor, right: Tensor) -> Tensor:
    """Applies `multiply`, by way of float32 where the device has no bfloat16 instructions.

    There, TensorFlow's bfloat16 kernels take hundreds of times as long. The instructions, too,
    sum in float32 and round the result.
    """
    if left.dtype != tf.bfloat16 or not _EMULATES_BFLOAT16.get():
        return multiply(left, right)
    return tf.cast(multiply(tf.cast(left, tf.float32), tf.cast(right, tf.float32)), tf.bfloat16)


def value_and_grad(function: Callable[[Any], Any], parameters: Any) -> tuple[Any, Any]:
    with tf.GradientTape() as tape:
        tape.watch(parameters)
        loss, extras = function(parameters)
    return (loss, extras), tape.gradient(loss, parameters, unconnected_gradients="zero")


def compile(function: Callable[..., Any]) -> Any:
    """Without XLA, whose convolutions are slower than oneDNN's on a CPU."""
    return tf.function(function, autograph=False)


def fuse(function: Callable[..., Any]) -> Any:
    return tf.function(function, autograph=False, jit_compile=True)
