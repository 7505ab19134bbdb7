"""Lets the regression models read and predict in the data's own units, whatever their size."""

import keras
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from snp_tf.episode import Points
from snp_tf.layers.regression import MLPDecoder
from snp_tf.layers.set_mlp import SetMLP


class Standardiser(keras.layers.Layer):
    """(value - centre) / spread, for each of `size` columns. Later columns pass unchanged."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.centre = self.add_weight((size,), "zeros", trainable=False)
        self.log_spread = self.add_weight((size,), "zeros", trainable=False)
        self.built = True

    def adapt(self, values: np.ndarray) -> None:
        """Takes the mean and the standard deviation of values [P, size]."""
        centre, spread = values.mean(0, np.float64), values.std(0, np.float64)
        # A constant column has no spread, so its size stands in.
        spread = np.where(np.ptp(values, axis=0) > 0, spread, np.abs(centre))
        self.centre.assign(centre)
        self.log_spread.assign(np.log(np.where(spread > 0, spread, 1)))

    def call(self, values: tf.Tensor) -> tf.Tensor:
        later = [[0, values.shape[-1] - self.centre.shape[0]]]
        return (values - tf.pad(self.centre, later)) * tf.exp(-tf.pad(self.log_spread, later))

    def restored(self, standard: tfp.distributions.Normal) -> tfp.distributions.Normal:
        spread = tf.exp(self.log_spread)
        return tfp.distributions.Normal(
            spread * standard.loc + self.centre, spread * standard.scale
        )


class Units(keras.layers.Layer):
    """The scales of x and y. A time code after x is left as it is."""

    def __init__(self, x_size: int, y_size: int) -> None:
        super().__init__()
        self.x, self.y = Standardiser(x_size), Standardiser(y_size)


class StandardisedEncoder(SetMLP):
    def __init__(self, units: Units, point_size: int, width: int, layers: int) -> None:
        super().__init__(point_size, width, layers)
        # Private, so that a checkpoint holds the scales once, under the decoder.
        self._units = units

    def embed(self, points: Points) -> tf.Tensor:
        return super().embed(Points(self._units.x(points.x), self._units.y(points.y), points.owner))


class StandardisedDecoder(MLPDecoder):
    def __init__(self, units: Units, x_size: int, y_size: int, width: int) -> None:
        super().__init__(x_size, y_size, width)
        self.units = units

    def adapt(self, x: np.ndarray, y: np.ndarray, series: np.ndarray, time: np.ndarray) -> None:
        self.units.x.adapt(x)
        self.units.y.adapt(y)

    def decode(
        self, h: tf.Tensor, z: tf.Tensor, x: tf.Tensor, owner: tf.Tensor
    ) -> tfp.distributions.Distribution:
        standard = super().decode(h, z, self.units.x(x), owner).distribution
        return tfp.distributions.Independent(self.units.y.restored(standard), 1)
