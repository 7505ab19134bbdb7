"""Predicts at new places by kriging the quantiles of the nearest fitted places."""

import keras
import numpy as np
import tensorflow as tf

from snp_tf.models.seasonal import bending, kriging

# How much the fitted variance counts, where the neighbours' own errors count 1 in all.
_TRUST = 1


class Interpolator(keras.layers.Layer):
    """Each column has its own bend and kernel, and all share one distance. It is float64."""

    def __init__(self, places: int, x_size: int, columns: int) -> None:
        super().__init__(dtype="float64")

        def fixed(*shape: int) -> keras.Variable:
            return self.add_weight(shape, "ones", trainable=False, autocast=False)

        self.x, self.seen = fixed(places, x_size), fixed(places)
        self.x_knee, self.x_scale = fixed(x_size), fixed(x_size)
        self.kernels = fixed(columns, len(kriging.Kernel._fields))
        self.knee, self.floor, self.variance, self.coherence = (fixed(columns) for _ in range(4))

    def adapt(self, x: np.ndarray, values: list[np.ndarray]) -> None:
        """Fits to the places `x` [P, Dx] and each series' readings [T, P, D] at them."""
        x, table = np.asarray(x, float), bending.tamed(np.concatenate(values))
        metric = kriging.choose_metric(x, table)
        fits = [kriging.fit_column(metric, x, column) for column in np.moveaxis(table, 2, 0)]
        self.x.assign(x)
        self.seen.assign(1.0 * ~np.isnan(table).all((0, 2)))
        self.x_knee.assign(metric.knee)
        self.x_scale.assign(metric.scale)
        self.floor.assign(bending.floors(table))
        self.kernels.assign(np.array([fit.kernel for fit in fits], float))
        for name in ("knee", "variance", "coherence"):
            getattr(self, name).assign(np.array([getattr(fit, name) for fit in fits], float))

    def neighbours(self, x: tf.Tensor) -> tf.Tensor:
        """[Q, Dx] -> the int32 indices [Q, k] of the fitted places to predict from."""
        return kriging.nearest(self._positions(x), self._positions(self.x), self.seen > 0)

    def combine(
        self, x: tf.Tensor, index: tf.Tensor, knots: tf.Tensor, scores: tf.Tensor
    ) -> tf.Tensor:
        """Quantiles [Q, D, K] at `x` [Q, Dx], from the `knots` [Q, k, D, K] of its neighbours.

        The normal `scores` [K] must be symmetric about 0. Neighbours with NaN are skipped, and the
        result is NaN if all are. The medians are kriged, and each quantile's distance from the
        median is the neighbours' and the interpolation error's, added in squares.
        """
        scores, knee = _double(scores), self.knee[:, None]
        bent = tf.transpose(tf.asinh(_double(knots) / knee), [0, 2, 1, 3])
        known = tf.reduce_all(tf.math.is_finite(bent), -1)
        bent, known = tf.where(known[..., None], bent, 0), _double(known)
        middle = _double(tf.abs(scores) < tf.reduce_min(tf.abs(scores)) + 1e-6)
        medians = tf.reduce_sum(bent * middle, -1, keepdims=True) / tf.reduce_sum(middle)

        offsets = tf.gather(self._positions(self.x), index) - self._positions(x)[:, None]
        kriged = []
        for column, kernel in enumerate(tf.unstack(_double(self.kernels))):
            given = (kriging.Kernel(*tf.unstack(kernel)), offsets, known[:, column])
            errors = kriging.surprises(*given, medians[:, column, :, 0])
            kriged.append((*kriging.krige(*given), errors))
        weights, variance, errors = (
            tf.stack(part, 1)[..., None] for part in zip(*kriged, strict=True)
        )
        shares = tf.abs(weights) / tf.reduce_sum(tf.abs(weights), 2, keepdims=True)
        inherited = self.coherence[:, None] * tf.reduce_sum(shares * (bent - medians), 2)

        # Readings show how rough the field is here and now. Forecasts are smoother than it is.
        is_reading = (bent[..., :1] == bent[..., -1:]) & (shares < 1)
        evidence = shares * _double(is_reading)
        roughness = _TRUST * self.variance[:, None] + tf.reduce_sum(evidence * errors, 2)
        roughness /= _TRUST + tf.reduce_sum(evidence, 2)
        squares = inherited**2 + roughness * variance * scores**2
        bent = tf.reduce_sum(weights * medians, 2) + tf.sign(scores) * tf.sqrt(squares)
        knots, floor = knee * tf.sinh(bent), self.floor[:, None]
        return tf.where(knots < floor, floor, knots)

    def _positions(self, x: tf.Tensor) -> tf.Tensor:
        return kriging.Metric(_double(self.x_knee), _double(self.x_scale)).positions(_double(x))


def _double(values: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.convert_to_tensor(values, dtype_hint=tf.float64), tf.float64)
