"""Shares a step's votes out among the objects."""

from typing import NamedTuple

import keras
import tensorflow as tf

from snp_tf.models.objects.tracks import Tracks


class Sighting(NamedTuple):
    """The votes that each object has claimed, [B, objects, ...]."""

    weight: tf.Tensor
    place: tf.Tensor
    looks: tf.Tensor
    precision: tf.Tensor


class Claims(keras.layers.Layer):
    """Objects take turns. Each finds the best vote that fits it, and claims all that agree."""

    def __init__(self, looks_size: int) -> None:
        super().__init__()
        # Both are multiplied by 5, which lets them keep up with the layers at one learning rate.
        self.log_scales = self.add_weight((8,), "zeros")
        self.log_metric = self.add_weight((looks_size,), "zeros")
        self.built = True

    def call(self, votes: tf.Tensor, tracks: Tracks) -> Sighting:
        """`votes` are (weight, place, looks), [B, cells, ...]."""
        # They scale, in turn: the error of a vote's place, how well it must fit, how much the best
        # vote stands out, how near it and how like it the others must be, the trust in their mean,
        # how much known looks count, and the weight below which votes are doubted.
        slack, fit, focus, tight, agree, trust, loyal, few = tf.unstack(tf.exp(5 * self.log_scales))
        metric = 0.3 * tf.exp(5 * self.log_metric)
        left, vote = tf.split(votes, [1, -1], -1)
        left, found = left[..., 0], []

        def distance(point: tf.Tensor, scales: tf.Tensor) -> tf.Tensor:
            return tf.linalg.matvec(tf.math.squared_difference(vote, point), scales)

        expected = tf.concat([tracks.place, tracks.looks], -1)
        known = loyal * tracks.seen / (tracks.seen + 1)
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
        weight, place, looks = tf.split(tf.concat(found, 1), [1, 2, -1], -1)
        return Sighting(weight, place, looks, 20 * trust * weight**2 / (weight + few))
