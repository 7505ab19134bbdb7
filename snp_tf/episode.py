"""The data that every model reads: batches of episodes, each a sequence of padded sets."""

from typing import NamedTuple

import tensorflow as tf


class Points(NamedTuple):
    """Real points, packed: x [P, Dx], y [P, ...], and the index b * T + t of each one's set."""

    x: tf.Tensor
    y: tf.Tensor
    owner: tf.Tensor


class Sets(NamedTuple):
    """One set of observations per episode and step.

    Attributes:
        x: [B, T, N, Dx] float32, the places or viewpoints.
        y: [B, T, N, Dy] float32 values, or [B, T, N, H, W, 3] uint8 images.
        count: [B, T] int32. The first `count` slots are real; the rest may hold anything.
    """

    x: tf.Tensor
    y: tf.Tensor
    count: tf.Tensor

    def packed(self) -> Points:
        """Drops the padding, and scales images to [0, 1]."""
        slots = tf.where(tf.sequence_mask(self.count, tf.shape(self.x)[2]))
        episode, step, _ = tf.unstack(tf.cast(slots, tf.int32), 3, axis=1)
        return Points(
            x=tf.gather_nd(self.x, slots),
            y=tf.image.convert_image_dtype(tf.gather_nd(self.y, slots), tf.float32),
            owner=episode * tf.shape(self.count)[1] + step,
        )


class Episode(NamedTuple):
    """A batch of episodes. `action[:, t]` leads into step t: [B, T, A], where A may be 0."""

    context: Sets
    target: Sets
    action: tf.Tensor


class Outcome(NamedTuple):
    """What each step brought: its reward, and 1 if the episode ended with it, else 0.

    An episode that was only cut off, as by a time limit, has no end.
    """

    reward: tf.Tensor
    end: tf.Tensor
