"""Lets the regression models read and predict in the data's own units, whatever their size."""

import keras
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from snp_tf.episode import Points
from snp_tf.layers.regression import MLPDecoder
from snp_tf.layers.set_mlp import SetMLP
from snp_tf.layers.standardiser import Standardiser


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
