"""What the seasonal model reads from: a stream's window, or a whole table's history."""

from typing import NamedTuple

import tensorflow as tf

from snp_tf.models.seasonal.windows import only_where


class Queries(NamedTuple):
    """R channels, each read from row `origin` of a tape back to row `first`, for H leads.

    A channel is one column of y at one place.

    Attributes:
        first, origin, place, column: [R] int32.
        tick: [R] float64, the time of the origin.
        lead: [R, H] int32.
        inputs: [R, H, K], the known inputs at each lead.
    """

    first: tf.Tensor
    origin: tf.Tensor
    place: tf.Tensor
    column: tf.Tensor
    tick: tf.Tensor
    lead: tf.Tensor
    inputs: tf.Tensor


class Tape(NamedTuple):
    """Steps in a row: `y` [T, P, D] float64 and known `inputs` [T, P, K], with NaN for none."""

    y: tf.Tensor
    inputs: tf.Tensor

    def look_back(self, queries: Queries, channels: tf.Tensor, ages: tf.Tensor) -> tf.Tensor:
        """[R, N, A]: the readings of `channels` [R, N], `ages` [A] steps before each origin."""
        rows, first = (queries.origin[:, None] - ages)[:, None], queries.first[:, None, None]
        cells = (
            tf.maximum(rows, first) * tf.shape(self.y)[1] * self.y.shape[2] + channels[..., None]
        )
        return only_where(rows >= first, tf.gather(tf.reshape(self.y, [-1]), cells))

    def inputs_before(self, queries: Queries, length: tf.Tensor) -> tf.Tensor:
        """[R, length, K]: the inputs of each query's place, from its origin back."""
        rows, first = queries.origin[:, None] - tf.range(length), queries.first[:, None]
        cells = tf.maximum(rows, first) * tf.shape(self.inputs)[1] + queries.place[:, None]
        inputs = tf.gather(tf.reshape(self.inputs, [-1, self.inputs.shape[2]]), cells)
        return only_where((rows >= first)[..., None], inputs)
