"""Turn a code back into an observation. They are for people to look at, and no plan uses them."""

import keras
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from snp_tf.layers.conv import light_views_per_chunk
from snp_tf.layers.dense import Dense, Hidden
from snp_tf.layers.pixels import DEFAULT_PIXELS
from snp_tf.layers.set_mlp import POINTS_PER_CHUNK
from snp_tf.layers.standardiser import Standardiser
from snp_tf.models.control.config import PATCH

_WIDTH = 64
# About that of a place in a standardised code.
_PLACE_SCALE = 4.0
# In standard deviations of y. All real uncertainty is in z.
_SHARPNESS = 0.01


class VectorDecoder(keras.layers.Layer):
    """The inverse of `VectorCodes`."""

    chunk_size = POINTS_PER_CHUNK

    def __init__(self, units: Standardiser, size: int) -> None:
        super().__init__()
        self._units, self.y_shape = units, (size,)

    def fit(self, y: np.ndarray) -> None:
        """Its units are the encoder's."""

    def decode(
        self, h: tf.Tensor, z: tf.Tensor, x: tf.Tensor, owner: tf.Tensor
    ) -> tfp.distributions.Distribution:
        standard = tfp.distributions.Normal(tf.gather(z, owner), _SHARPNESS)
        return tfp.distributions.Independent(self._units.restored(standard), 1)


class PictureDecoder(keras.layers.Layer):
    """The background, plus patches that one network draws from z and each patch's place."""

    def __init__(self, z_size: int, side: int) -> None:
        super().__init__()
        self.y_shape, self.chunk_size = (side, side, 3), light_views_per_chunk(side)
        self.scene, self.hidden = Dense(z_size, _WIDTH, gain=1), Hidden(_WIDTH, _WIDTH, 2)
        across = np.linspace(-_PLACE_SCALE, _PLACE_SCALE, side // PATCH, dtype=np.float32)
        self._places = np.stack(np.meshgrid(across, across), -1).reshape(-1, 2)
        self.place = Dense(2, _WIDTH, gain=1)
        self.last = Dense(_WIDTH, 3 * PATCH**2, gain=1e-3)
        self.background = self.add_weight(self.y_shape, "zeros", trainable=False)
        self.built = True

    def fit(self, y: np.ndarray) -> None:
        self.background.assign(np.median(y, 0))

    def draw(self, z: tf.Tensor) -> tf.Tensor:
        """[P, D] -> [P, H, W, 3]."""
        rows = tf.reshape(
            tf.nn.relu(self.scene(z)[:, None] + self.place(self._places)), [-1, _WIDTH]
        )
        across = self.y_shape[0] // PATCH
        patches = tf.reshape(self.last(self.hidden(rows)), [-1, across, across, 3 * PATCH**2])
        return self.background + tf.nn.depth_to_space(patches, PATCH)

    def decode(
        self, h: tf.Tensor, z: tf.Tensor, x: tf.Tensor, owner: tf.Tensor
    ) -> tfp.distributions.Distribution:
        return DEFAULT_PIXELS.around(tf.gather(self.draw(z), owner))
