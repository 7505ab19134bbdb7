"""Calibrates the Kalman filter online: its errors set the process noise and inflate variances."""

from typing import NamedTuple

import keras
import tensorflow as tf

from snp_tf.layers.dense import Dense
from snp_tf.layers.lstm import LSTM, LSTMState
from snp_tf.models.kalman.motion import Moments
from snp_tf.ops import gaussians
from snp_tf.ops.shapes import merge_time, split_time

_WIDTH, _FEATURES = 16, 6
# The times over which the inflation may change while there are no readings.
_GAP_SCALES = (1.0, 8.0)
# The square of the normal's 95th percentile, and how fast a miss widens the interval.
_BOUND, _WIDENING = 2.7055, 0.15
_DECAY, _PRIOR_READINGS = 0.85, 20


class Calibration(NamedTuple):
    """float32, [B, D, ...].

    Attributes:
        age: the time since the last reading.
        width: each anchor's own log-factor on its variance.
        recent: decaying sums of the readings' squared Mahalanobis distance, and of their number.
    """

    lstm: LSTMState
    age: tf.Tensor
    width: tf.Tensor
    recent: tf.Tensor


class Calibrator(keras.layers.Layer):
    """A small LSTM, shared by the columns of y, and for each anchor a rule that is not learned:

    width += widening ([the reading fell outside its 90% interval] - 0.1).

    Whatever the data does, that can only settle where a tenth of the readings fall outside.
    That is for forecasts. At the time of a reading, what is left to miss is fine detail, and the
    factor is the recent readings' mean squared Mahalanobis distance.
    """

    def __init__(self, columns: int, anchors: int) -> None:
        super().__init__()
        self.columns, self.anchors = columns, anchors
        self.lstm = LSTM(_FEATURES, _WIDTH, rate_scale=0.15)
        self.gains = Dense(_WIDTH, 3 + len(_GAP_SCALES), gain=1e-4, rate_scale=0.3)

    def initial_state(self, batch: tf.Tensor | int) -> Calibration:
        sizes = _WIDTH, 1, self.anchors, 2
        blank, *others = (tf.zeros([batch, self.columns, size]) for size in sizes)
        return Calibration(LSTMState(blank, blank), *others)

    def noise_gains(self, state: Calibration) -> tf.Tensor:
        """[B, D, 2]: factors on the variances of `Motion`'s two noises."""
        return tf.exp(self._log_gains(state)[..., :2])

    def log_inflation(self, state: Calibration) -> tf.Tensor:
        """[B, D, K]: the log of the factor on each anchor's predicted variance."""
        _, steady, rising = tf.split(self._log_gains(state), [2, 1, -1], -1)
        risen = 1 - tf.exp(-state.age / _GAP_SCALES)
        mahalanobis, count = tf.split(state.recent + _PRIOR_READINGS, 2, -1)
        by_rule = tf.where(state.age > 0, state.width, tf.math.log(mahalanobis / count))
        return by_rule + steady + tf.reduce_sum(rising * risen, -1, keepdims=True)

    def update(
        self,
        state: Calibration,
        now: Moments,
        count: tf.Tensor,
        mahalanobis: tf.Tensor,
        corrections: tf.Tensor,
    ) -> Calibration:
        """After `count` [B, D, 1] readings whose squared Mahalanobis distance was `mahalanobis`.

        `corrections` [B, D, K] are the anchors' squared moves, over their expected squares.
        """
        count, mahalanobis, v, u = (
            tf.cast(t, tf.float32) for t in (count, mahalanobis, now.v, now.u)
        )
        mahalanobis = tf.nn.relu(mahalanobis)
        features = [
            tf.math.log(mahalanobis / tf.maximum(count, 1) + 0.1),
            tf.math.log1p(count) / 2,
            tf.math.log1p(state.age),
            tf.asinh(v[:, :, -1] / self.anchors**0.5),
            tf.math.log(tf.reduce_mean(v**2, -2) + 1e-2) / 2,
            tf.math.log(tf.reduce_mean(u**2, -2) + 1e-6) / 4 + 2,
        ]
        lstm = self.lstm.step(
            merge_time(tf.concat(features, -1)), LSTMState(*map(merge_time, state.lstm))
        )
        missed = tf.cast(corrections, tf.float32) > _BOUND * tf.exp(self.log_inflation(state))
        width = tf.clip_by_value(state.width + _WIDENING * tf.where(missed, 0.9, -0.1), -5, 5)

        def where_read(new: tf.Tensor, old: tf.Tensor) -> tf.Tensor:
            rows = gaussians.choose(tf.reshape(count > 0, [-1]), new, merge_time(old))
            return split_time(rows, like=old)

        # One wild reading must not blow up the intervals for long.
        recent = _DECAY * state.recent + tf.concat([tf.minimum(mahalanobis, 9 * count), count], -1)
        new = Calibration(lstm, *map(merge_time, (0 * state.age, width, recent)))
        return tf.nest.map_structure(where_read, new, state)

    def _log_gains(self, state: Calibration) -> tf.Tensor:
        hidden = state.lstm.hidden
        return split_time(4 * tf.tanh(self.gains(merge_time(hidden)) / 8), like=hidden)
