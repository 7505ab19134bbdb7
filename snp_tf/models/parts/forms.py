"""Keeps a long-unseen part near the forms that parts have been seen to take.

Training rolls out for a few steps only, and over dozens a form would drift to where the renderer
draws nonsense. So prototypes are fitted to the filtered forms, as in k-means, with a radius that
holds most of those forms.
"""

import keras
import tensorflow as tf

from snp_tf.models.parts.network import length
from snp_tf.models.parts.state import FORM_SIZE
from snp_tf.ops import small

_PROTOTYPES, _SHARE_WITHIN, _LEAST = 256, 0.7, 1e-3
# The pull is full after this many unseen steps.
_PATIENCE = 20


class KnownForms(keras.layers.Layer):
    def __init__(self) -> None:
        super().__init__()
        start = keras.initializers.RandomNormal(0, 0.1)
        self.prototypes = self.add_weight((_PROTOTYPES, FORM_SIZE), start)
        # At first the radius holds every form, so that nothing is pulled until it has been fitted.
        self.log_radius = self.add_weight((), keras.initializers.Constant(0.65))
        self.built = True

    def pull(self, form: tf.Tensor, unseen_for: tf.Tensor) -> tf.Tensor:
        """Moves forms [..., C] that are beyond the radius towards their nearest prototypes."""
        gap = self._to_nearest(form)
        excess = tf.nn.relu(1 - self._radius() / length(gap, _LEAST))
        return form + tf.square(tf.minimum(unseen_for / _PATIENCE, 1)) * excess * gap

    def loss(self, form: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
        """Of forms [N, C] with weights [N, 1]. No gradient reaches either."""
        form, weight = tf.stop_gradient(form), tf.stop_gradient(weight)
        distance = length(self._to_nearest(form), _LEAST)
        beyond = tf.math.log(tf.stop_gradient(distance) / self._radius())
        pinball = tf.maximum(_SHARE_WITHIN * beyond, (_SHARE_WITHIN - 1) * beyond)
        # A prototype that no form chooses must still follow the forms, as they change in training.
        unlikely = _squared_distances(self.prototypes.value, form) + 100 * (1 - weight[:, 0])
        strays = length(tf.gather(form, tf.argmin(unlikely, -1)) - self.prototypes.value)
        fit = tf.reduce_sum(weight * (distance + pinball)) / (tf.reduce_sum(weight) + 1e-3)
        return fit + 0.05 * tf.reduce_mean(strays)

    def _radius(self) -> tf.Tensor:
        return tf.exp(4 * self.log_radius)

    def _to_nearest(self, form: tf.Tensor) -> tf.Tensor:
        prototypes = self.prototypes.value
        return tf.gather(prototypes, tf.argmin(_squared_distances(form, prototypes), -1)) - form


def _squared_distances(points: tf.Tensor, others: tf.Tensor) -> tf.Tensor:
    """[..., C] and [M, C] -> [..., M], less the points' own squares, which change no ranking."""
    return tf.reduce_sum(tf.square(others), -1) - 2 * small.product(
        points, others, transpose_b=True
    )
