"""Brings vectors in any units to about unit variance."""

import keras
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp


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
