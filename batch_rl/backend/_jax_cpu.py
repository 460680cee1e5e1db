"""A convolution whose gradient stays fast inside a loop on a CPU.

XLA's fast CPU kernel takes one order of axes. JAX's own gradients use others, and in a loop an
update with them took six times as long.
"""

import functools
from typing import Any

import jax

from batch_rl.backend._devices import Tensor

_conv = functools.partial(jax.lax.conv_general_dilated, dimension_numbers=("NHWC", "HWIO", "NHWC"))


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def conv(inputs: Tensor, kernel: Tensor, stride: int, kind: str) -> Tensor:
    return _conv(inputs, kernel, (stride, stride), kind)


def _forward(inputs: Tensor, kernel: Tensor, stride: int, kind: str) -> tuple[Tensor, Any]:
    return conv(inputs, kernel, stride, kind), (inputs, kernel)


def _backward(stride: int, kind: str, saved: Any, upstream: Tensor) -> tuple[Tensor, Tensor]:
    (inputs, kernel), strides = saved, (stride, stride)
    sizes, windows = inputs.shape[1:3], kernel.shape[:2]
    padding = jax.lax.padtype_to_pads(sizes, windows, strides, kind)
    to_input_size = [
        (window - 1 - before, size + before - 1 - (outputs - 1) * stride)
        for size, window, outputs, (before, _) in zip(
            sizes, windows, upstream.shape[1:3], padding, strict=True
        )
    ]
    flipped = kernel[::-1, ::-1].swapaxes(2, 3)
    of_inputs = _conv(upstream, flipped, (1, 1), to_input_size, lhs_dilation=strides)
    # The batch and the channels change places, so that the sum runs over the batch.
    of_kernel = _conv(
        inputs.swapaxes(0, 3), upstream.transpose(1, 2, 0, 3), (1, 1), padding, rhs_dilation=strides
    )
    return of_inputs, of_kernel.transpose(1, 2, 0, 3)[: windows[0], : windows[1]]


conv.defvjp(_forward, _backward)
