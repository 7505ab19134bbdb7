"""Gradients written out by hand, where automatic ones would hold too much memory."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import tensorflow as tf

from snp_tf.ops import scope


def with_gradient(value: tf.Tensor, sources: list, pull_back: Callable) -> tf.Tensor:
    """`value`, with `pull_back(upstream)` as its gradient for `sources`, and no other."""
    if scope.current().forward_only:
        return value
    value = tf.stop_gradient(value)
    attach = tf.custom_gradient(lambda *_: (tf.identity(value), pull_back))
    return attach(*map(tf.convert_to_tensor, sources))


def forward_only() -> AbstractContextManager:
    """Leaves these gradients out of the block, since a SavedModel would store every one."""
    return scope.changed(forward_only=True)
