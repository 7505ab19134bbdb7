"""Watches the Kalman filter's errors, and says how much noise and caution the next steps need."""

from typing import NamedTuple

import keras
import tensorflow as tf

from snp_tf.layers.dense import Dense
from snp_tf.layers.lstm import LSTM, LSTMState
from snp_tf.models.kalman.motion import Moments
from snp_tf.ops import gaussians
from snp_tf.ops.shapes import merge_time, split_time

_WIDTH, _SIGNS = 16, 6
# The times over which caution may change while there are no readings.
_BLIND_SPANS = (1.0, 8.0)
# The square of the normal's 95th percentile, and how fast a miss widens the interval.
_BOUND, _WIDENING = 2.7055, 0.15
_FADING, _TRUSTED_READINGS = 0.85, 20


class Watch(NamedTuple):
    """float32, [B, D, ...].

    Attributes:
        age: the time since the last reading.
        width: each anchor's own log-factor on its variance.
        misfit: fading sums of the readings' squared Mahalanobis distance, and of their number.
    """

    lstm: LSTMState
    age: tf.Tensor
    width: tf.Tensor
    misfit: tf.Tensor


class Watcher(keras.layers.Layer):
    """A small LSTM, shared by the columns of y, and for each anchor a rule that is not learned:

    width += widening ([the reading fell outside its 90% interval] - 0.1).

    Whatever the data does, that can only settle where a tenth of the readings fall outside.
    That is for forecasts. At the time of a reading, what is left to miss is fine detail, and the
    factor is the recent readings' mean squared Mahalanobis distance.
    """

    def __init__(self, columns: int, anchors: int) -> None:
        super().__init__()
        self.columns, self.anchors = columns, anchors
        self.lstm = LSTM(_SIGNS, _WIDTH, pace=0.15)
        self.gains = Dense(_WIDTH, 3 + len(_BLIND_SPANS), gain=1e-4, pace=0.3)

    def initial_state(self, batch: tf.Tensor | int) -> Watch:
        sizes = _WIDTH, 1, self.anchors, 2
        blank, *others = (tf.zeros([batch, self.columns, size]) for size in sizes)
        return Watch(LSTMState(blank, blank), *others)

    def noise_gains(self, watch: Watch) -> tf.Tensor:
        """[B, D, 2]: factors on the variances of `Motion`'s two noises."""
        return tf.exp(self._log_gains(watch)[..., :2])

    def log_caution(self, watch: Watch) -> tf.Tensor:
        """[B, D, K]: the log of the factor on each anchor's predicted variance."""
        _, steady, rising = tf.split(self._log_gains(watch), [2, 1, -1], -1)
        risen = 1 - tf.exp(-watch.age / _BLIND_SPANS)
        surprise, count = tf.split(watch.misfit + _TRUSTED_READINGS, 2, -1)
        ruled = tf.where(watch.age > 0, watch.width, tf.math.log(surprise / count))
        return ruled + steady + tf.reduce_sum(rising * risen, -1, keepdims=True)

    def told(
        self, watch: Watch, now: Moments, count: tf.Tensor, surprise: tf.Tensor, jolts: tf.Tensor
    ) -> Watch:
        """After `count` [B, D, 1] readings whose squared Mahalanobis distance was `surprise`.

        `jolts` [B, D, K] are the squared moves of the anchors' values over their expected squares.
        """
        count, surprise, v, u = (tf.cast(t, tf.float32) for t in (count, surprise, now.v, now.u))
        surprise = tf.nn.relu(surprise)
        signs = [
            tf.math.log(surprise / tf.maximum(count, 1) + 0.1),
            tf.math.log1p(count) / 2,
            tf.math.log1p(watch.age),
            tf.asinh(v[:, :, -1] / self.anchors**0.5),
            tf.math.log(tf.reduce_mean(v**2, -2) + 1e-2) / 2,
            tf.math.log(tf.reduce_mean(u**2, -2) + 1e-6) / 4 + 2,
        ]
        lstm = self.lstm.step(
            merge_time(tf.concat(signs, -1)), LSTMState(*map(merge_time, watch.lstm))
        )
        missed = tf.cast(jolts, tf.float32) > _BOUND * tf.exp(self.log_caution(watch))
        width = tf.clip_by_value(watch.width + _WIDENING * tf.where(missed, 0.9, -0.1), -5, 5)

        def where_told(new: tf.Tensor, old: tf.Tensor) -> tf.Tensor:
            rows = gaussians.choose(tf.reshape(count > 0, [-1]), new, merge_time(old))
            return split_time(rows, like=old)

        # One wild reading must not blow up the intervals for long.
        misfit = _FADING * watch.misfit + tf.concat([tf.minimum(surprise, 9 * count), count], -1)
        new = Watch(lstm, *map(merge_time, (0 * watch.age, width, misfit)))
        return tf.nest.map_structure(where_told, new, watch)

    def _log_gains(self, watch: Watch) -> tf.Tensor:
        hidden = watch.lstm.hidden
        return split_time(4 * tf.tanh(self.gains(merge_time(hidden)) / 8), like=hidden)
