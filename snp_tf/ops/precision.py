"""Mixed precision: products with kernels in bfloat16, and everything else in float32.

bfloat16 has the range of float32, so the loss needs no scaling.
"""

import contextlib
import contextvars
from collections.abc import Callable, Iterator

import tensorflow as tf

_MIXED = contextvars.ContextVar("mixed_precision", default=False)
# Inputs of fewer channels are places, poses or pixels, which 8 bits would blur.
_FEWEST_CHANNELS = 8


@contextlib.contextmanager
def mixed_precision(enabled: bool = True) -> Iterator[None]:
    token = _MIXED.set(enabled)
    try:
        yield
    finally:
        _MIXED.reset(token)


def is_mixed() -> bool:
    return _MIXED.get()


def product(multiply: Callable, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """`multiply(inputs, kernel)`, from float32 to float32."""
    if not is_mixed() or inputs.shape[-1] < _FEWEST_CHANNELS:
        return multiply(inputs, kernel)
    return tf.cast(multiply(tf.cast(inputs, tf.bfloat16), tf.cast(kernel, tf.bfloat16)), tf.float32)
