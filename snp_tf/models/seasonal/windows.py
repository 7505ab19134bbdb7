"""Statistics of windows of readings [R, L], which run back in time and hold NaN where none is.

TensorFlow's graph optimiser rewrites `~(a < b)` as `a >= b`, which differs for NaN. So fill a
window's gaps before negating a comparison of it.
"""

import numpy as np
import tensorflow as tf


def is_known(values: tf.Tensor) -> tf.Tensor:
    return tf.equal(values, values)


def filled(values: tf.Tensor, default: tf.Tensor | float = 0.0) -> tf.Tensor:
    return tf.where(is_known(values), values, tf.cast(default, values.dtype))


def only_where(condition: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    return tf.where(condition, values, tf.constant(np.nan, values.dtype))


def rounded(steps: tf.Tensor | float) -> tf.Tensor:
    return tf.cast(tf.round(steps), tf.int32)


def compressed(values: tf.Tensor) -> tf.Tensor:
    """sign(v) log(1 + |v|), and 0 for NaN."""
    values = filled(values)
    return tf.sign(values) * tf.math.log(1 + tf.abs(values))


def each_lead(values: tf.Tensor, lead: tf.Tensor) -> tf.Tensor:
    """[R, F] -> [R, H, F], for `lead` [R, H]."""
    return tf.tile(values[:, None], [1, tf.shape(lead)[1], 1])


def count_known(values: tf.Tensor, axis: int = -1) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(is_known(values), values.dtype), axis)


def known_mean(values: tf.Tensor, axis: int = -1) -> tf.Tensor:
    """NaN where no value is known."""
    return tf.reduce_sum(filled(values), axis) / count_known(values, axis)


def weighted_means(values: tf.Tensor, weights: np.ndarray | tf.Tensor) -> tf.Tensor:
    """[..., N] and weights [N, W] -> [..., W], over the known values."""
    flat = tf.reshape(values, [-1, tf.shape(values)[-1]])
    weights = tf.cast(weights, values.dtype)
    means = (filled(flat) @ weights) / (tf.cast(is_known(flat), values.dtype) @ weights)
    return tf.reshape(means, tf.concat([tf.shape(values)[:-1], [weights.shape[1]]], 0))


def older(window: tf.Tensor, lag: tf.Tensor | int, length: tf.Tensor | int) -> tf.Tensor:
    """[R, length]: the readings from `lag` steps back, padded with NaN."""
    part = window[:, lag : lag + length]
    missing = length - tf.shape(part)[1]
    return tf.pad(part, [[0, 0], [0, missing]], constant_values=np.nan)


def quantiles(values: tf.Tensor, levels: tuple[float, ...]) -> tf.Tensor:
    """[R, N] -> [R, len(levels)], over the known values."""
    descending = tf.math.top_k(filled(values, -np.inf), tf.shape(values)[1]).values
    count = count_known(values)[:, None]
    ranks = tf.cast(count * (1 - tf.constant(levels)), tf.int32)
    return only_where(count > 0, tf.gather(descending, ranks, batch_dims=1))


class SpanMeans:
    """Means over any spans of a float64 window, at a cost that does not depend on their lengths.

    Ages count back from each row's latest reading, which is `gap` [R] steps before its origin.
    """

    def __init__(self, window: tf.Tensor) -> None:
        known, self.length = is_known(window), tf.shape(window)[1]
        totals = tf.stack([filled(window), tf.cast(known, tf.float64)], -1)
        totals = tf.pad(tf.cumsum(totals, 1), [[0, 0], [1, 0], [0, 0]])
        self._totals, ages = tf.reshape(totals, [-1, 2]), tf.range(self.length)
        self.gap = tf.reduce_min(tf.where(known, ages, self.length - 1), 1)
        self.extent = tf.reduce_max(tf.where(known, ages + 1, 0), 1) - self.gap
        self._first = tf.range(tf.shape(window)[0]) * (self.length + 1)

    def trend(self, span: tf.Tensor) -> tf.Tensor:
        """[R, L]: the mean of the `span` steps around each one, kept within the readings."""
        ages = tf.range(self.length) - self.gap[:, None] - span // 2
        return self(tf.maximum(tf.minimum(ages, self.extent[:, None] - span), 0), span)

    def __call__(self, age: tf.Tensor, spans: tf.Tensor | int) -> tf.Tensor:
        """The float32 means of `spans` [R, H, ..., S] steps that end at `age` [R, H, ..., 1].

        Both may have size 1 along any axis. An empty span gives NaN.
        """
        each_row = (slice(None), *[None] * (age.shape.rank - 1))

        def totals(ages: tf.Tensor) -> tf.Tensor:
            index = tf.minimum(ages + self.gap[each_row], self.length)
            return tf.gather(self._totals, index + self._first[each_row])

        total, count = tf.unstack(tf.cast(totals(age + spans) - totals(age), tf.float32), 2, -1)
        return total / count
