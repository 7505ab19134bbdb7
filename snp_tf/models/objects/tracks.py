"""What is known of each object, and which votes are whose. Lengths are in half a view's side."""

from typing import NamedTuple, Self

import keras
import tensorflow as tf


class Tracks(NamedTuple):
    """[B, objects, ...]. Along each of the two axes, place and velocity are jointly Gaussian.

    Attributes:
        seen: [B, objects, 1], the weight of the votes that the appearance rests on.
    """

    place: tf.Tensor
    velocity: tf.Tensor
    place_variance: tf.Tensor
    covariance: tf.Tensor
    velocity_variance: tf.Tensor
    appearance: tf.Tensor
    seen: tf.Tensor

    @classmethod
    def unknown(cls, batch: tf.Tensor | int, objects: int, appearance_size: int) -> Self:
        zero, appearance, seen = (
            tf.zeros([batch, objects, size]) for size in (2, appearance_size, 1)
        )
        return cls(zero, zero, zero + 1, zero, zero + 0.08, appearance, seen)

    @classmethod
    def read(cls, h: tf.Tensor) -> Self:
        """The inverse of `tf.concat(tracks, -1)`."""
        return cls(*tf.split(h, [2, 2, 2, 2, 2, -1, 1], -1))

    def sampled(self, z: tf.Tensor) -> Self:
        """The objects as z has them. It moves each one in proportion to how little is known.

        It gives an appearance only to an object that has not been seen yet. Otherwise the model
        would learn to fade what it is unsure of.
        """
        shift, push, change = tf.split(z, [2, 2, -1], -1)
        return self._replace(
            place=self.place + 0.3 * shift * tf.sqrt(self.place_variance),
            velocity=self.velocity + 0.1 * push * tf.sqrt(self.velocity_variance),
            appearance=self.appearance + 0.1 * change * tf.exp(-4 * self.seen),
        )


def scaled_log(variance: tf.Tensor) -> tf.Tensor:
    """A variance as an input of a layer."""
    return tf.math.log(variance + 1e-4) / 3 + 1.5


class Detections(NamedTuple):
    """The votes that each object has claimed, [B, objects, ...]."""

    weight: tf.Tensor
    place: tf.Tensor
    appearance: tf.Tensor
    precision: tf.Tensor


class Association(keras.layers.Layer):
    """Objects take turns. Each finds the best vote that fits it, and claims all that agree."""

    def __init__(self, appearance_size: int) -> None:
        super().__init__()
        # Both are multiplied by 5, which lets them keep up with the layers at one learning rate.
        self.log_scales = self.add_weight((8,), "zeros")
        self.log_metric = self.add_weight((appearance_size,), "zeros")
        self.built = True

    def call(self, votes: tf.Tensor, tracks: Tracks) -> Detections:
        """`votes` are (weight, place, appearance), [B, cells, ...]."""
        # They scale, in turn: the error of a vote's place, how well it must fit, how much the best
        # vote stands out, how near it and how like it the others must be, the trust in their mean,
        # how much a known appearance counts, and the weight below which votes are doubted.
        slack, fit, focus, tight, agree, trust, familiarity, few = tf.unstack(
            tf.exp(5 * self.log_scales)
        )
        metric = 0.3 * tf.exp(5 * self.log_metric)
        left, vote = tf.split(votes, [1, -1], -1)
        left, found = left[..., 0], []

        def distance(point: tf.Tensor, scales: tf.Tensor) -> tf.Tensor:
            return tf.linalg.matvec(tf.math.squared_difference(vote, point), scales)

        expected = tf.concat([tracks.place, tracks.appearance], -1)
        known = familiarity * tracks.seen / (tracks.seen + 1)
        strictness = tf.concat([0.5 / (tracks.place_variance + 0.1 * slack), known * metric], -1)
        likeness = tf.concat([[3 * tight] * 2, metric], 0)[None]
        turns = (tf.unstack(by_object, axis=1) for by_object in (expected, strictness))
        for point, scales in zip(*turns, strict=True):
            misfit = distance(point[:, None], scales)
            merit = tf.math.log(left + 1e-6) - misfit / 2
            best = tf.nn.softmax(6 * focus * merit)[:, None] @ vote
            share = tf.sigmoid(5 * fit - misfit) * tf.sigmoid(4 * agree - distance(best, likeness))
            claim, left = left * share, left * (1 - share)
            weight = tf.reduce_sum(claim, 1, keepdims=True)[..., None]
            found.append(tf.concat([weight, claim[:, None] @ vote / (weight + 1e-3)], -1))
        weight, place, appearance = tf.split(tf.concat(found, 1), [1, 2, -1], -1)
        return Detections(weight, place, appearance, 20 * trust * weight**2 / (weight + few))
