"""Mixed precision: products with kernels in bfloat16, and everything else in float32.

bfloat16 has the range of float32, so the loss needs no scaling.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager

import tensorflow as tf

from snp_tf.ops import scope

# Inputs of fewer channels are places, poses or pixels, which 8 bits would blur.
_FEWEST_CHANNELS = 8


def mixed_precision(enabled: bool = True) -> AbstractContextManager:
    return scope.changed(mixed_precision=enabled)


def is_mixed() -> bool:
    return scope.current().mixed_precision


def product(multiply: Callable, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """`multiply(inputs, kernel)`, from float32 to float32."""
    if not is_mixed() or inputs.shape[-1] < _FEWEST_CHANNELS:
        return multiply(inputs, kernel)
    return tf.cast(multiply(tf.cast(inputs, tf.bfloat16), tf.cast(kernel, tf.bfloat16)), tf.float32)
