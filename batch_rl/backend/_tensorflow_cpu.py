"""Atari's first convolution, without the background.

Most of a screen is the same in all of a batch's states. A convolution is linear, so

    conv(state) = conv(common) + conv(state - common)

for any `common`. The first term is computed once. The second needs only the blocks of 4x4 pixels
that differ, about a tenth of them. The shapes depend on the data, so this is not for XLA.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from batch_rl.backend._devices import Tensor

_STRIDE = 4  # A kernel of 8x8 covers four blocks, and a block reaches four outputs.
_MAX_CHANGED_FRACTION = 0.35  # An estimate of where the plain convolution becomes faster.


class Pixels(NamedTuple):
    """A network's inputs, before they become floats."""

    observation: Tensor  # uint8 [B, height, width, channels]
    background: Tensor
    divisor: float

    def scaled(self) -> Tensor:
        return (tf.cast(self.observation, tf.float32) - self.background) / self.divisor

    def can_skip_background(self, kernel: Tensor, stride: int) -> bool:
        """Only for a batch of Atari's states, and the first layer of Mnih et al.'s network."""
        is_stack = self.observation.dtype == tf.uint8 and self.observation.shape[1:] == (84, 84, 4)
        is_batch = (self.observation.shape[0] or 0) >= 8
        return bool(is_stack and is_batch and kernel.shape[:2] == (8, 8) and stride == _STRIDE)


def conv(
    pixels: Pixels, kernel: Tensor, padding: str, plain_conv: Callable[[Tensor], Tensor]
) -> Tensor:
    """Equals `plain_conv(pixels.scaled())`, up to rounding."""
    # The median of three states leaves out most sprites, since they seldom overlap.
    first, second, third = tf.unstack(pixels.observation[:3, None])
    common = tf.maximum(tf.minimum(first, second), tf.minimum(tf.maximum(first, second), third))
    margin = 2 if padding == "same" else 0
    compare = tf.function(_compare, autograph=False, jit_compile=True)
    blocks, common_blocks, is_changed = compare(_words(pixels.observation), _words(common), margin)
    count, side = blocks.shape[:2]
    changed = tf.where(tf.reshape(is_changed, [-1]))[:, 0]

    def sparse() -> Tensor:
        image, place = changed // side**2, changed % side**2
        differences = _values(blocks, changed) - _values(common_blocks, place)
        # The kernel as a matrix: from the 64 values of a block to its four outputs.
        quarters = tf.reshape(kernel / pixels.divisor, (2, _STRIDE, 2, _STRIDE * 4, -1))
        matrix = tf.reshape(tf.transpose(quarters, (1, 3, 0, 2, 4)), (differences.shape[1], -1))
        products = tf.reshape(differences @ matrix, (-1, 4, kernel.shape[-1]))
        width = side - 1  # Of the output.
        reached = tf.gather(_outputs_reached(side), place) + image[:, None] * width**2
        sums = tf.math.unsorted_segment_sum(products, reached, count * width**2)
        outputs = tf.reshape(sums, (count, width, width, -1))
        return outputs + plain_conv(pixels._replace(observation=common).scaled())

    is_sparse = tf.size(changed) < int(_MAX_CHANGED_FRACTION * count * side**2)
    return tf.cond(is_sparse, sparse, lambda: plain_conv(pixels.scaled()))


def _outputs_reached(side: int) -> np.ndarray:
    """For each block, [side**2, 4]. Those beyond the edge are negative, which the sum drops."""
    outputs = np.arange((side - 1) ** 2).reshape(side - 1, side - 1)
    padded = np.pad(outputs, 1, constant_values=-(2**40))
    return np.lib.stride_tricks.sliding_window_view(padded, (2, 2)).reshape(-1, 4)[:, ::-1]


def _words(states: Tensor) -> Tensor:
    """Two pixels' stacks fit in a word: uint8 [B, 84, 84, 4] gives int64 [B, 84, 42]."""
    return tf.bitcast(tf.reshape(states, (-1, 84, 42, 8)), tf.int64)


def _compare(words: Tensor, common: Tensor, margin: int) -> tuple[Tensor, Tensor, Tensor]:
    """Cuts both into blocks, [B, side, side, words], and says which differ."""

    def cut(words: Tensor) -> Tensor:
        padded = tf.pad(words, ((0, 0), (margin, margin), (margin // 2, margin // 2)))
        side = padded.shape[1] // _STRIDE
        blocks = tf.transpose(tf.reshape(padded, (-1, side, _STRIDE, side, 2)), (0, 1, 3, 2, 4))
        return tf.reshape(blocks, (-1, side, side, 8))

    return cut(words), cut(common), tf.reduce_any(cut(words) != cut(common), axis=-1)


def _values(blocks: Tensor, indices: Tensor) -> Tensor:
    """The pixels of those blocks, as float32 [n, 64]."""
    words = tf.gather(tf.reshape(blocks, (-1, 8)), indices)
    return tf.cast(tf.reshape(tf.bitcast(words, tf.uint8), (-1, 64)), tf.float32)
