"""Every place's present value, from the readings that any places have had in the last few steps."""

import keras
import numpy as np
import tensorflow as tf

from snp_tf.models.seasonal import bending
from snp_tf.models.seasonal.filtering import LARGEST_SURPRISE, Filter, condition
from snp_tf.models.seasonal.modes import LAGS, Modes, fit_modes, group_channels, group_shape

_LARGEST_GROUP = 96
# The fitted variances count as this many readings, beside the window's own surprises.
_TRUST = 20


class Field(keras.layers.Layer):
    """A Kalman filter over the P x D channels, each bent and standardised. It is float64.

    `modes.py` has the model. The cost of a nowcast grows in proportion to the channels.
    """

    steps = 8

    def __init__(self, places: int, columns: int) -> None:
        super().__init__(dtype="float64")
        self.places, self.columns = places, columns
        groups, size = group_shape(places * columns, _LARGEST_GROUP)

        def fixed(*shape: int, value: str = "ones", dtype: str = "float64") -> keras.Variable:
            return self.add_weight(shape, value, dtype, trainable=False, autocast=False)

        self.knee, self.floor = fixed(places, columns), fixed(columns, value="zeros")
        self.unseen = fixed(places, columns)
        self.channels = fixed(groups, size, value="zeros", dtype="int32")
        self.centre, self.spread, self.rate, self.signal, self.noise = (
            fixed(groups, size) for _ in range(5)
        )
        self.vectors = fixed(groups, size, size)

    def adapt(self, values: list[np.ndarray]) -> None:
        """Fits to each series' [T, P, D], with NaN for missing readings."""
        spacer = np.full((max(LAGS), self.places, self.columns), np.nan)
        table = bending.tamed(np.concatenate([part for one in values for part in (one, spacer)]))
        knee, floor = bending.knees(table), bending.floors(table)
        bent = np.arcsinh(table / knee).reshape(len(table), -1)
        channels = group_channels(bent, _LARGEST_GROUP)
        fitted = fit_modes(bent, channels)._asdict()
        fitted.update(
            knee=knee, floor=floor, channels=channels, unseen=np.isnan(table).all(0) * 1.0
        )
        for name, value in fitted.items():
            getattr(self, name).assign(value)

    def nowcast(self, recent: tf.Tensor, scores: tf.Tensor) -> tf.Tensor:
        """`recent` [B, W, P, D] -> the last step's quantiles [B, P, D, K] at normal `scores` [K].

        A reading at that step is its own every quantile. A channel that had no reading in `adapt`
        repeats its latest one, and is NaN without any.
        """
        recent, scores = (tf.cast(tf.identity(part), tf.float64) for part in (recent, scores))
        modes = Modes(*(tf.identity(getattr(self, name)) for name in Modes._fields))
        model, count = Filter(modes, tf.linalg), self.places * self.columns
        bent = tf.reshape(tf.asinh(recent / self.knee), [-1, self.steps, count])
        bent = tf.pad(bent, [(0, 0), (0, 0), (0, 1)], constant_values=np.nan)
        bent = (tf.gather(bent, self.channels, axis=2) - modes.centre) / modes.spread
        is_known = tf.math.is_finite(bent)
        readings, known = tf.where(is_known, bent, 0), tf.cast(is_known, tf.float64)

        belief, surprises = model.prior, []
        for step in range(self.steps):
            innovation = model.innovation(belief, readings[:, step], known[:, step])
            surprises.append(model.surprises(innovation))
            if step < self.steps - 1:
                belief = model.advance(belief, innovation)
        mean, covariance = condition(model.readings(belief), innovation)

        # The intervals widen or narrow with the window's errors.
        counted = known * tf.cast(modes.rate < 1, tf.float64)
        surprise = counted * tf.minimum(tf.stack(surprises, 1), LARGEST_SURPRISE)
        total, number = (_TRUST + tf.reduce_sum(part, [1, 3]) for part in (surprise, counted))
        variance = tf.maximum(tf.linalg.diag_part(covariance), 0) * (total / number)[..., None]
        standard = mean[:, :, 0, :, None] + tf.sqrt(variance)[..., None] * scores
        knots = modes.centre[..., None] + modes.spread[..., None] * standard
        knots = tf.reshape(knots, [-1, tf.size(modes.rate), tf.size(scores)])
        slots = tf.argsort(tf.reshape(self.channels, [-1]))[:count]
        knots = tf.gather(knots, tf.reshape(slots, [self.places, self.columns]), axis=1)
        knots = tf.maximum(self.knee[..., None] * tf.sinh(knots), self.floor[:, None])
        blind = (self.unseen > 0) & ~tf.reduce_any(tf.math.is_finite(recent), 1)
        knots = tf.where(blind[..., None], tf.constant(np.nan, tf.float64), knots)
        last = recent[:, -1, ..., None]
        return tf.where(tf.math.is_finite(last), last, knots)
