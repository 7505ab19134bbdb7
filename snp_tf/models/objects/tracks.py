"""What the `objects` design knows of each thing. Lengths are in halves of a view's side."""

from typing import NamedTuple, Self

import tensorflow as tf

# The first numbers of an object's z move it and change its velocity. The rest change its looks.
MOTION_SIZE = 4


class Tracks(NamedTuple):
    """[B, objects, ...]. Along each of the two axes, place and velocity are jointly Gaussian.

    Attributes:
        seen: [B, objects, 1], the weight of the votes that the looks rest on.
    """

    place: tf.Tensor
    velocity: tf.Tensor
    place_variance: tf.Tensor
    covariance: tf.Tensor
    velocity_variance: tf.Tensor
    looks: tf.Tensor
    seen: tf.Tensor

    @classmethod
    def unknown(cls, batch: tf.Tensor | int, objects: int, looks_size: int) -> Self:
        zero, looks, seen = (tf.zeros([batch, objects, size]) for size in (2, looks_size, 1))
        return cls(zero, zero, zero + 1, zero, zero + 0.08, looks, seen)

    @classmethod
    def read(cls, h: tf.Tensor) -> Self:
        """The inverse of `tf.concat(tracks, -1)`."""
        return cls(*tf.split(h, [2, 2, 2, 2, 2, -1, 1], -1))

    def drawn(self, z: tf.Tensor) -> Self:
        """The objects as z has them. It moves each one in proportion to how little is known.

        It gives looks only to an object not yet seen. Else it would learn to fade what is unsure.
        """
        shift, push, change = tf.split(z, [2, 2, -1], -1)
        return self._replace(
            place=self.place + 0.3 * shift * tf.sqrt(self.place_variance),
            velocity=self.velocity + 0.1 * push * tf.sqrt(self.velocity_variance),
            looks=self.looks + 0.1 * change * tf.exp(-4 * self.seen),
        )


def scaled_log(variance: tf.Tensor) -> tf.Tensor:
    """A variance as an input of a layer."""
    return tf.math.log(variance + 1e-4) / 3 + 1.5
