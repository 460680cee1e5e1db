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
def conv(inputs: Tensor, kernel: Tensor, stride: int, padding: str) -> Tensor:
    return _conv(inputs, kernel, (stride, stride), padding)


def _forward(inputs: Tensor, kernel: Tensor, stride: int, padding: str) -> tuple[Tensor, Any]:
    return conv(inputs, kernel, stride, padding), (inputs, kernel)


def _backward(stride: int, padding: str, saved: Any, upstream: Tensor) -> tuple[Tensor, Tensor]:
    (inputs, kernel), strides = saved, (stride, stride)
    sizes, windows = inputs.shape[1:3], kernel.shape[:2]
    pads = jax.lax.padtype_to_pads(sizes, windows, strides, padding)
    to_input_size = [
        (window - 1 - before, size + before - 1 - (outputs - 1) * stride)
        for size, window, outputs, (before, _) in zip(
            sizes, windows, upstream.shape[1:3], pads, strict=True
        )
    ]
    flipped = kernel[::-1, ::-1].swapaxes(2, 3)
    inputs_gradient = _conv(upstream, flipped, (1, 1), to_input_size, lhs_dilation=strides)
    # The batch and the channels change places, so that the sum runs over the batch.
    kernel_gradient = _conv(
        inputs.swapaxes(0, 3), upstream.transpose(1, 2, 0, 3), (1, 1), pads, rhs_dilation=strides
    )
    return inputs_gradient, kernel_gradient.transpose(1, 2, 0, 3)[: windows[0], : windows[1]]


conv.defvjp(_forward, _backward)
