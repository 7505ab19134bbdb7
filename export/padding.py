"""Tells a rollout's real steps from those that a batching server has appended.

The server pads a request to the longest that it is merged with, using each tensor's first element,
and says nothing of it. Later steps cannot change `mean`, but `state` must be the one before them.
"""

import tensorflow as tf

from snp_tf.inference.guards import Tensors
from snp_tf.ops.shapes import sizes


def real_steps(inputs: Tensors) -> tf.Tensor:
    """[B]: each row's steps, up to the last that is more than copies of those first elements."""
    batch, length = sizes(inputs["context_count"])
    like_own_first = like_row_above = tf.ones([batch, length], tf.bool)
    for name in sorted(inputs.keys() - {"seed"}):
        tensor = inputs[name]
        # As bits, since unused slots may hold NaN, and so may be what the server pads with.
        bits = tf.bitcast(tensor, tf.int32) if tensor.dtype.is_floating else tensor
        steps = tf.reshape(bits, [batch, length, tf.size(bits) // (batch * length)])
        lead = steps[:, :, :1]
        constant = tf.reduce_all(steps == lead, 2)
        like_own_first &= constant & tf.reduce_all(lead == lead[:, :1], 2)
        like_row_above &= constant & tf.reduce_all(lead == tf.concat([lead[:1], lead[:-1]], 0), 2)

    # A request's first row is padded with its own first elements, and its other rows like it.
    padded = tf.scan(
        lambda above, row: row[0] | (row[1] & above),
        (like_own_first, like_row_above),
        tf.zeros([length], tf.bool),
    )
    real = tf.reduce_max(tf.where(padded, 1, tf.range(1, length + 1)), 1)
    # The longest request is never padded, so rows that all end alike end at T.
    return tf.where(tf.reduce_all(real == real[0]), length, real)
