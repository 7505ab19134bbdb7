"""From users' units to numbers near a standard normal, and back."""

import keras
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

_SKEWED = 1.0
# A knee this many times the largest value leaves the scale straight.
_STRAIGHT = 1e4


class Scale(keras.layers.Layer):
    """(asinh(value / knee) - centre) / spread, for each of `size` columns.

    That is a logarithm far above the knee and a straight line below it, so it takes any number.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.knee, self.centre, self.spread = (
            self.add_weight((size,), keras.initializers.Constant(value), trainable=False)
            for value in (_STRAIGHT, 0, 1 / _STRAIGHT)
        )

    def adapt(self, values: np.ndarray, bend: bool = True) -> None:
        """Fits [P, size] values, of which any may be NaN. It may `bend` skewed positive ones."""
        columns = [column[~np.isnan(column)] for column in values.astype(float).T]
        self.knee.assign([_knee(column, bend) for column in columns])
        bent = np.arcsinh(values.astype(float) / self.knee.numpy())
        self.centre.assign(np.nanmean(bent, 0))
        self.spread.assign(np.where(np.nanstd(bent, 0) > 1e-12, np.nanstd(bent, 0), 1 / _STRAIGHT))

    def standardised(self, values: tf.Tensor) -> tf.Tensor:
        """[..., size] -> float64."""
        values, knee, centre, spread = map(double, (values, self.knee, self.centre, self.spread))
        return (tf.asinh(values / knee) - centre) / spread

    def restored(self, mean: tf.Tensor, stddev: tf.Tensor) -> tfp.distributions.Distribution:
        """The float32 distribution of values whose standardised form is normal."""
        mean, stddev = (
            double(self.centre) + double(self.spread) * mean,
            double(self.spread) * stddev,
        )
        skewness, tailweight = (tf.cast(part / stddev, tf.float32) for part in (-mean, 1.0))
        return tfp.distributions.JohnsonSU(skewness, tailweight, 0.0, self.knee.value)


def double(values: tf.Tensor | keras.Variable) -> tf.Tensor:
    return tf.cast(tf.convert_to_tensor(values), tf.float64)


def single(values: tf.Tensor) -> tf.Tensor:
    return tf.cast(values, tf.float32)


def _knee(column: np.ndarray, bend: bool) -> float:
    """The knee that leaves the least skew, if there is much to begin with."""
    if not bend or column.min() < 0 or _skew(column) < _SKEWED:
        return _STRAIGHT * (abs(column).max() or 1)
    knees = np.median(column[column > 0]) * 2.0 ** np.arange(-3, 5)
    return min(knees, key=lambda knee: abs(_skew(np.arcsinh(column / knee))))


def _skew(column: np.ndarray) -> float:
    return float(np.mean((column - column.mean()) ** 3) / (column.std() ** 3 or 1))
