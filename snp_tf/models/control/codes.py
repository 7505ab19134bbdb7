"""Encoders whose code is a fixed function of y, so that training need never encode again."""

import keras
import numpy as np
import tensorflow as tf

from snp_tf.episode import Sets
from snp_tf.layers.standardiser import Standardiser
from snp_tf.ops.shapes import sizes


class Codes(keras.layers.Layer):
    """An `Encoder` that gives the mean `z_of` a step's observations, then 1 if there were any."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size, self.embedding_shape = size, (size,)

    def z_of(self, y: tf.Tensor) -> tf.Tensor:
        """[P, ...] -> [P, size]. Pictures are in [0, 1]."""
        raise NotImplementedError

    def fit(self, y: np.ndarray) -> None:
        """Scales the code so that it has about unit variance over these observations."""
        raise NotImplementedError

    def total(self, sets: Sets) -> tf.Tensor:
        batch, length = sizes(sets.count)
        if sets.x.shape[2] == 0:
            return tf.zeros([batch * length, self.size])
        points = sets.packed()
        return tf.math.unsorted_segment_sum(self.z_of(points.y), points.owner, batch * length)

    def pool(self, total: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
        count = tf.cast(count, tf.float32)[:, None]
        return tf.concat([total / tf.maximum(count, 1), tf.minimum(count, 1)], -1)


class VectorCodes(Codes):
    """z is y, standardised."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.units = Standardiser(size)

    def z_of(self, y: tf.Tensor) -> tf.Tensor:
        return self.units(y)

    def fit(self, y: np.ndarray) -> None:
        self.units.adapt(y)
