"""Gradients written out by hand, where automatic ones would hold too much memory."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator

import tensorflow as tf

_FORWARD_ONLY = contextvars.ContextVar("forward_only", default=False)


def with_gradient(value: tf.Tensor, sources: list, pull_back: Callable) -> tf.Tensor:
    """`value`, with `pull_back(upstream)` as its gradient for `sources`, and no other."""
    if _FORWARD_ONLY.get():
        return value
    value = tf.stop_gradient(value)
    attach = tf.custom_gradient(lambda *_: (tf.identity(value), pull_back))
    return attach(*map(tf.convert_to_tensor, sources))


@contextlib.contextmanager
def forward_only() -> Iterator[None]:
    """Leaves these gradients out of the block, since a SavedModel would store every one."""
    token = _FORWARD_ONLY.set(True)
    try:
        yield
    finally:
        _FORWARD_ONLY.reset(token)
