"""Every place's present and near future, from the last few steps' readings at all places."""

from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from snp_tf.models.seasonal import bending
from snp_tf.models.seasonal.filtering import LARGEST_SURPRISE, Belief, Filter, Innovation, condition
from snp_tf.models.seasonal.modes import LAGS, Modes, fit_modes, group_channels, group_shape
from snp_tf.models.seasonal.windows import only_where

_LARGEST_GROUP = 96
# The fitted variances count as this many readings, beside the window's own surprises.
_TRUST = 20


class _Filtered(NamedTuple):
    """The `belief` before the last step, and that step's `innovation`. `unrest` [B, G] is how much
    larger the window's errors were than the fitted variances."""

    model: Filter
    belief: Belief
    innovation: Innovation
    unrest: tf.Tensor


class Field(keras.layers.Layer):
    """A Kalman filter over the P x D channels, each bent and standardised. It is float64.

    `modes.py` has the model. The cost of a nowcast grows in proportion to the channels.
    """

    steps = 8

    def __init__(self, places: int, columns: int) -> None:
        super().__init__(dtype="float64")
        self.places, self.columns = places, columns
        groups, size = self.shape_of_groups(places * columns)

        def fixed(*shape: int, value: str = "ones", dtype: str = "float64") -> keras.Variable:
            return self.add_weight(shape, value, dtype, trainable=False, autocast=False)

        self.knee, self.floor = fixed(places, columns), fixed(columns, value="zeros")
        self.unseen = fixed(places, columns)
        self.channels = fixed(groups, size, value="zeros", dtype="int32")
        self.centre, self.spread, self.rate, self.signal, self.noise = (
            fixed(groups, size) for _ in range(5)
        )
        self.vectors = fixed(groups, size, size)

    @staticmethod
    def shape_of_groups(channels: int) -> tuple[int, int]:
        return group_shape(channels, _LARGEST_GROUP)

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
        model, belief, innovation, unrest = self._filtered(
            recent := tf.cast(tf.identity(recent), tf.float64)
        )
        mean, covariance = condition(model.readings(belief), innovation)
        variance = tf.maximum(tf.linalg.diag_part(covariance), 0) * unrest[..., None]
        slots = self._slots()
        mean, variance = (
            tf.gather(tf.reshape(part, [-1, tf.size(self.rate)]), slots, axis=1)
            for part in (mean, variance)
        )
        knots = self._knots(mean, variance, tf.range(self.places), scores)
        blind = (self.unseen > 0) & ~tf.reduce_any(tf.math.is_finite(recent), 1)
        last = recent[:, -1, ..., None]
        return tf.where(tf.math.is_finite(last), last, only_where(~blind[..., None], knots))

    def forecast(
        self,
        recent: tf.Tensor,
        row: tf.Tensor,
        place: tf.Tensor,
        lead: tf.Tensor,
        scores: tf.Tensor,
    ) -> tf.Tensor:
        """[N, D, K] at each `place` [N], `lead` [N] steps after that `row` [N] of `recent`.

        The modes' errors are taken for independent, which is exact if no reading is missing.
        """
        _, belief, innovation, unrest = self._filtered(recent)
        (mean, covariance), vectors = condition(belief, innovation), tf.identity(self.vectors)
        mean, variance = (
            (mean @ vectors)[:, :, 0],
            tf.reduce_sum(covariance @ vectors * vectors, -2),
        )
        slot, size = tf.gather(self._slots(), place), self.rate.shape[1]
        cell = tf.stack([row[:, None] + tf.zeros_like(slot), slot // size], -1)
        rate, signal, noise = (
            tf.gather(w, slot // size) for w in (self.rate, self.signal, self.noise)
        )
        kept = rate ** tf.cast(lead, tf.float64)[:, None, None]
        loadings = tf.gather(tf.reshape(vectors, [-1, size]), slot)
        mean = tf.reduce_sum(loadings * kept * tf.gather_nd(mean, cell), -1)
        variance = kept**2 * (tf.gather_nd(variance, cell) - signal) + signal + noise
        variance = tf.reduce_sum(loadings**2 * variance, -1) * tf.gather_nd(unrest, cell)
        knots = self._knots(mean, tf.maximum(variance, 0), place, scores)
        return only_where(tf.gather(self.unseen, place)[..., None] == 0, knots)

    def _filtered(self, recent: tf.Tensor) -> _Filtered:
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
        counted = known * tf.cast(modes.rate < 1, tf.float64)
        surprise = counted * tf.minimum(tf.stack(surprises, 1), LARGEST_SURPRISE)
        total, number = (_TRUST + tf.reduce_sum(part, [1, 3]) for part in (surprise, counted))
        return _Filtered(model, belief, innovation, total / number)

    def _slots(self) -> tf.Tensor:
        """[P, D]: where each channel is among the groups' G x n slots."""
        slots = tf.argsort(tf.reshape(self.channels, [-1]))[: self.places * self.columns]
        return tf.reshape(slots, [self.places, self.columns])

    def _knots(
        self, mean: tf.Tensor, variance: tf.Tensor, place: tf.Tensor, scores: tf.Tensor
    ) -> tf.Tensor:
        """[..., N, D, K] in the table's units, from standardised moments at each `place` [N]."""
        slot = tf.gather(self._slots(), place)[..., None]
        centre, spread = (tf.gather(tf.reshape(w, [-1]), slot) for w in (self.centre, self.spread))
        standard = mean[..., None] + tf.sqrt(variance)[..., None] * tf.cast(
            tf.identity(scores), tf.float64
        )
        knots = tf.gather(self.knee, place)[..., None] * tf.sinh(centre + spread * standard)
        return tf.maximum(knots, self.floor[:, None])
