"""Distributions that are given by their quantiles at fixed levels, the knots.

Between the knots, and beyond the outermost, a quantile is linear in the normal score of its level.
So a normal distribution is exact, and the tails are no heavier than a normal's.
"""

import statistics
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from snp_tf.models.seasonal.windows import filled, is_known

LEVELS = np.array([0.005, 0.025, 0.05, 0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9, 0.95, 0.975, 0.995])
MEDIAN = len(LEVELS) // 2
EXPORTED_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)


def normal_scores(levels: Sequence[float] | np.ndarray) -> np.ndarray:
    return np.array([statistics.NormalDist().inv_cdf(level) for level in levels])


SCORES = normal_scores(LEVELS)


def interpolation(levels: Sequence[float] | np.ndarray) -> np.ndarray:
    """[K, len(levels)], which turns knots into the quantiles at `levels`."""
    scores, weights = normal_scores(levels), np.zeros((len(SCORES), len(levels)))
    below = (np.searchsorted(SCORES, scores) - 1).clip(0, len(SCORES) - 2)
    share = (scores - SCORES[below]) / np.diff(SCORES)[below]
    weights[[below, below + 1], np.arange(len(levels))] = 1 - share, share
    return weights


_EVENLY = interpolation((np.arange(2000) + 0.5) / 2000)
_MEAN = _EVENLY.mean(1, keepdims=True)
_VARIANCE = (_EVENLY - _MEAN) @ (_EVENLY - _MEAN).T / _EVENLY.shape[1]


class Quantiles:
    """Independent columns, from float64 `knots` [N, D, K]. A column of knots that are not
    negative has no negative quantile, if it is marked in `never_negative` [D]."""

    def __init__(self, knots: tf.Tensor, never_negative: tf.Tensor) -> None:
        self._median = knots[..., MEDIAN, None]
        self._offsets = knots - self._median
        bounded = never_negative[:, None] & (knots[..., :1] >= 0)
        self._floor = tf.where(bounded, tf.constant(0, tf.float64), -np.inf)

    def statistics(self, levels: Sequence[float]) -> tf.Tensor:
        """[N, D, 1 + len(levels)] float64: the mean, and then the quantiles."""
        weights = np.hstack([_MEAN, interpolation(levels)])
        return tf.maximum(self._median + self._offsets @ weights, self._floor)

    def mean(self) -> tf.Tensor:
        return tf.cast(self.statistics([])[..., 0], tf.float32)

    def quantiles(self) -> tf.Tensor:
        return tf.cast(self.statistics(EXPORTED_LEVELS)[..., 1:], tf.float32)

    def stddev(self) -> tf.Tensor:
        variance = tf.reduce_sum(self._offsets @ _VARIANCE * self._offsets, -1)
        return tf.cast(tf.sqrt(tf.maximum(variance, 0)), tf.float32)

    def log_prob(self, y: tf.Tensor) -> tf.Tensor:
        """[N], over the columns of `y` [N, D] that are not NaN. Knots that coincide are parted by
        a millionth of their size, so that a point mass has a large but finite density."""
        size = tf.reduce_max(tf.abs(self._median + self._offsets), -1, keepdims=True)
        knots = self._offsets + 1e-6 * (size + 1e-6) * SCORES
        offset = tf.cast(filled(y), tf.float64)[..., None] - self._median
        piece = tf.reduce_sum(tf.cast(knots[..., 1:-1] < offset, tf.int32), -1)
        low, high = (tf.gather(knots, piece + k, batch_dims=2) for k in (0, 1))
        slope = (high - low) / tf.gather(np.diff(SCORES), piece)
        score = tf.gather(SCORES, piece) + (offset[..., 0] - low) / slope
        density = tf.cast(-0.5 * score**2 - tf.math.log(slope * np.sqrt(2 * np.pi)), tf.float32)
        return tf.reduce_sum(tf.where(is_known(y), density, 0.0), -1)
