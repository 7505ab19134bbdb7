"""Encoders whose code is a fixed function of y, so that training need never encode again."""

import keras
import numpy as np
import tensorflow as tf

from snp_tf.episode import Sets
from snp_tf.layers.standardiser import Standardiser
from snp_tf.ops.shapes import sizes

# A mixture of colours whose variance is under this share of the largest is mostly noise.
_FAINT = 3e-3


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


class PictureCodes(Codes):
    """z is the picture's lowest cosine frequencies, less their mean and with whitened colours.

    A thing that moves before a still background changes these smoothly, by fractions of a pixel
    too. Whitening tells things of different colours apart.
    """

    def __init__(self, side: int, highest: int) -> None:
        frequencies = np.arange(highest + 1)
        self._kept = np.flatnonzero(frequencies + frequencies[:, None] <= highest)
        super().__init__(3 * len(self._kept))
        phases = np.pi * frequencies[:, None] * (np.arange(side) + 0.5) / side
        self._cosines = (np.cos(phases) / side).astype(np.float32)
        self.centre = self.add_weight((len(self._kept), 3), "zeros", trainable=False)
        self.whitening = self.add_weight((3, 3), "identity", trainable=False)
        self.built = True

    def z_of(self, y: tf.Tensor) -> tf.Tensor:
        return tf.reshape((self._spectrum(y) - self.centre) @ self.whitening, [-1, self.size])

    def fit(self, y: np.ndarray) -> None:
        spectrum = self._spectrum(tf.constant(y)).numpy().astype(float)
        colours = (spectrum - spectrum.mean(0)).reshape(-1, 3)
        variances, mixtures = np.linalg.eigh(colours.T @ colours / len(colours))
        # Pictures that never changed leave the scale as it is.
        floor = _FAINT * variances.max() or 1.0
        self.centre.assign(spectrum.mean(0))
        self.whitening.assign(mixtures / np.sqrt(variances + floor))

    def _spectrum(self, y: tf.Tensor) -> tf.Tensor:
        """[P, H, W, 3] -> [P, frequencies, 3]."""
        by_row = tf.einsum("ih,phwc->piwc", self._cosines, y)
        both = tf.einsum("jw,piwc->pijc", self._cosines, by_row)
        return tf.gather(tf.reshape(both, [-1, len(self._cosines) ** 2, 3]), self._kept, axis=1)
