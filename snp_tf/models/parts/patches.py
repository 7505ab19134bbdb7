"""The encoder: each view becomes the few patches where something hides the background."""

from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from snp_tf.episode import Sets
from snp_tf.layers.sampling import grid
from snp_tf.models.parts.background import REGIONS, TINT_SUMS, Background, tints
from snp_tf.models.parts.geometry import Rig, Views
from snp_tf.models.parts.network import Network
from snp_tf.ops import small
from snp_tf.ops.shapes import sizes

KEY_SIZE, FEATURES = 8, 32
_WIDTHS = [1, 2, 2, 2, 3, KEY_SIZE, FEATURES]


class Patches(NamedTuple):
    """[..., N, C] for the N patches of a view.

    Attributes:
        mass: how much of the patch is foreground.
        point: where that is in the picture.
        vote, confidence: where the centre of its part is, and a weight for each axis of that.
        key: what the parts recognise their own patches by.
    """

    mass: tf.Tensor
    point: tf.Tensor
    vote: tf.Tensor
    confidence: tf.Tensor
    colour: tf.Tensor
    key: tf.Tensor
    features: tf.Tensor


class Sight(NamedTuple):
    """The V views of one step: `real` [B, V] is 0 for padding, which has no mass and no sums."""

    real: tf.Tensor
    views: Views
    tint_sums: tf.Tensor
    patches: Patches


class PatchEncoder(keras.layers.Layer):
    """A set's code is its views' numbers side by side, since parts read each view apart."""

    def __init__(self, rig: Rig, background: Background, image_size: int, patches: int) -> None:
        super().__init__()
        self._rig, self._tint_sums = rig, background.tint_sums
        self._patch = max(d for d in range(4, max(4, image_size // 16) + 1) if image_size % d == 0)
        self._across = image_size // self._patch
        self._count, pixels = min(patches, self._across**2), self._patch**2
        self._widths = [1, 16, int(np.prod(TINT_SUMS)), self._count * sum(_WIDTHS)]
        self.embedding_shape = (sum(self._widths),)
        self.segmenter = Network(3 * pixels + 3 + 3 * REGIONS, 32, pixels, activation=tf.nn.relu)
        self.reader = Network(4 * pixels + 9 + 5, 64, 2 + KEY_SIZE + FEATURES)
        self.built = True

    def total(self, sets: Sets) -> tf.Tensor:
        """[B * T, N * size], with zeros for padding, which is never read."""
        batch, length, slots, _ = sizes(sets.x)
        x, y, _ = sets.packed()
        where = tf.where(tf.reshape(tf.sequence_mask(sets.count, slots), [-1]))
        size = self.embedding_shape[0]
        shape = tf.cast([batch * length * slots, size], tf.int64)
        return tf.reshape(
            tf.scatter_nd(where, self.embed(x, y), shape), [batch * length, slots * size]
        )

    def pool(self, total: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
        return total

    def unpack(self, code: tf.Tensor) -> Sight:
        """From [B, V * size]."""
        (rows, width), size = sizes(code), self.embedding_shape[0]
        lead = [rows, width // size]
        real, views, sums, patches = tf.split(tf.reshape(code, [*lead, size]), self._widths, -1)
        patches = tf.reshape(patches, [*lead, self._count, sum(_WIDTHS)])
        # Padding gets a camera whose lens can be divided by.
        views = Views.unpack(views + (1 - real) * np.array([0] * 12 + [1, 1, 0, 0], "f"))
        sums = tf.reshape(sums, [*lead, *TINT_SUMS])
        return Sight(real[..., 0], views, sums, Patches(*tf.split(patches, _WIDTHS, -1)))

    def embed(self, x: tf.Tensor, pictures: tf.Tensor) -> tf.Tensor:
        """Viewpoints [P, Dx] and pictures in [0, 1] -> [P, size]."""
        views = self._rig.views(x)
        sums = self._tint_sums(views, pictures)
        pixels = self._cut(pictures)
        mask = tf.stop_gradient(tf.sigmoid(self._segment(views, pixels, tints(sums))))
        patches = tf.concat(list(self._read(views, pixels, mask)), -1)
        fields = [tf.ones_like(x[:, :1]), views.pack(), sums, patches]
        rows = sizes(x)[0]
        return tf.concat(
            [tf.reshape(f, [rows, w]) for f, w in zip(fields, self._widths, strict=True)], 1
        )

    def foreground_logits(self, views: Views, pictures: tf.Tensor) -> tf.Tensor:
        """[P, side, side]. Learning this spares drawing the background behind every view."""
        logits = self._segment(views, self._cut(pictures), tints(self._tint_sums(views, pictures)))
        logits = tf.reshape(logits, [-1, self._across, self._across, self._patch**2])
        return tf.nn.depth_to_space(logits, self._patch)[..., 0]

    def _cut(self, pictures: tf.Tensor) -> tf.Tensor:
        patches = tf.nn.space_to_depth(pictures, self._patch)
        return tf.reshape(patches, [-1, self._across**2, 3 * self._patch**2])

    def _segment(self, views: Views, pixels: tf.Tensor, tint: tf.Tensor) -> tf.Tensor:
        moment = views.moments(grid(self._across)[:, ::-1])
        tint = tf.tile(tf.reshape(tint, [-1, 1, 3 * REGIONS]), [1, self._across**2, 1])
        return 2 * self.segmenter([4 * pixels - 2, moment, 4 * tint]) - 3

    def _read(self, views: Views, pixels: tf.Tensor, mask: tf.Tensor) -> Patches:
        across, area = self._across, tf.reduce_mean(mask, -1)
        # Where more patches are full than can be kept, this thins them evenly.
        dither = np.float32(1 + 0.3 * (np.indices((across, across)).T @ [0.7549, 0.5698] % 1))
        chosen = tf.math.top_k(area * dither.ravel(), self._count).indices
        pixels, mask = (tf.gather(field, chosen, batch_dims=1) for field in (pixels, mask))
        framed = tf.pad(
            tf.reshape(area, [-1, across, across]), [[0, 0], [1, 1], [1, 1]], constant_values=-1
        )
        window = np.int32(np.arange(3)[:, None] * (across + 2) + np.arange(3)).ravel()
        corner = chosen + 2 * (chosen // across)
        around = tf.gather(
            tf.reshape(framed, [-1, (across + 2) ** 2]), corner[..., None] + window, batch_dims=1
        )

        total = tf.reduce_sum(mask, -1, keepdims=True)
        share = mask / (total + 1e-3)
        pixels = tf.reshape(pixels, [*sizes(mask), 3])
        colour = tf.reduce_sum(share[..., None] * pixels, -2)
        point = tf.gather(grid(across)[:, ::-1], chosen) + small.product(
            share, grid(self._patch)[:, ::-1] / across
        )
        masked = tf.reshape(
            mask[..., None] * (2 * pixels - 1), [*sizes(mask)[:2], 3 * self._patch**2]
        )
        read = self.reader([2 * mask - 1, masked, 2 * around, point, views.rays(point)])
        weight, vote, confidence, key, features = tf.split(
            read, [1, 2, 2, KEY_SIZE - 3, FEATURES], -1
        )
        mass = total * (16 / (across * self._patch)) ** 2 * 2 * tf.sigmoid(0.3 * weight)
        key = tf.concat([1.5 * colour, 0.1 * key], -1)
        return Patches(
            mass,
            point,
            point + 0.02 * vote,
            2 * tf.sigmoid(0.3 * confidence),
            colour,
            key,
            features,
        )
