"""Draws parts as round splats.

A splat's weight at a pixel is a function of the row times one of the column, so the picture of a
part is one matrix product.
"""

from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from snp_tf.models.parts.geometry import Views
from snp_tf.models.parts.network import Network, within
from snp_tf.models.parts.state import FORM_SIZE, PAINT_SIZE, Parts
from snp_tf.ops import small
from snp_tf.ops.shapes import sizes


class Splats(NamedTuple):
    """[..., K, M, C]. `offset` is from the part's place. `normal` shades it, by the view."""

    offset: tf.Tensor
    radius: tf.Tensor
    log_weight: tf.Tensor
    normal: tf.Tensor


class SplatRenderer(keras.layers.Layer):
    def __init__(self, count: int, width: int, image_size: int, is_flat: bool) -> None:
        super().__init__()
        self._count, self._pixel = count, 2 / image_size
        self.shaper = Network(FORM_SIZE, width, 8 * count + 1, gain=0.1)
        self.painter = Network(PAINT_SIZE, width, 3 * count, gain=0.05)
        # A flat scene has no depths to say what lies in front.
        self.stacking = Network(PAINT_SIZE + 3, 16, 1, gain=0.1) if is_flat else None
        self.layout = self.add_weight((count, 3), keras.initializers.RandomNormal(0, 0.4))
        self.sharpness = self.add_weight((), "zeros")
        self.built = True

    def outline(self, parts: Parts, frozen: bool = False) -> Splats:
        numbers, log_size = tf.split(self.shaper(parts.form, frozen), [-1, 1], -1)
        size = tf.exp(within(2, log_size))[..., None]
        numbers = tf.reshape(numbers, [*sizes(parts.form)[:-1], self._count, 8])
        offset, log_radius, log_weight, normal = tf.split(numbers, [3, 1, 1, 3], -1)
        offset += tf.stop_gradient(self.layout.value) if frozen else self.layout.value
        radius = 0.05 * size * tf.exp(within(2, log_radius))
        return Splats(0.12 * size * offset, radius, within(4, 2 * log_weight), normal)

    def colours(self, paint: tf.Tensor) -> tf.Tensor:
        """[..., K, M, 3]."""
        pattern = tf.reshape(self.painter(paint), [*sizes(paint)[:-1], self._count, 3])
        return paint[..., None, :3] + 0.5 * pattern

    def draw(
        self, parts: Parts, views: Views, rows: tf.Tensor, columns: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """P scenes from one view each, at the coordinates `rows` [P, R] and `columns` [P, C].

        Returns the parts' colour times their opacity [P, R * C, 3], and that opacity [P, R * C, 1].
        """
        cover, total, *colour = self._sums(parts, views, rows, columns)
        # The square makes an edge twice as sharp as its splats.
        cover = tf.square(cover)
        opacity, whole = cover / (1 + cover), tf.reduce_sum(cover, 1)
        whole /= 1 + whole
        depth = tf.reduce_sum(parts.place * views.axes[:, None, :, 2], -1)
        if self.stacking:
            depth = self.stacking([parts.paint, parts.place])[..., 0] / 2
        share = shown_shares(opacity, depth) / (total + 1e-6)
        channels = [whole * tf.reduce_sum(share * channel, 1) for channel in colour]
        return tf.stack(channels, -1), whole[..., None]

    def _sums(
        self, parts: Parts, views: Views, rows: tf.Tensor, columns: tf.Tensor
    ) -> list[tf.Tensor]:
        """Five sums over each part's splats, [P, K, R * C]: of their weights, of the weights that
        favour the nearer ones, and of those times each channel of the colour.
        """
        splats, lead = self.outline(parts), sizes(parts.place)[:2]
        views = Views(*(field[:, None] for field in views))
        middle, depth = views.project(parts.place[:, :, None] + splats.offset)
        radius = splats.radius * views.focal[:, :, None] / depth
        radius = tf.sqrt(tf.square(radius) + (0.4 * self._pixel) ** 2)
        steepness = 1.5 * tf.exp(tf.minimum(self.sharpness, 1.5))

        def profile(coordinates: tf.Tensor, axis: int) -> tf.Tensor:
            gap = (coordinates[:, None, None] - middle[..., axis, None]) / radius[..., axis, None]
            return tf.exp(tf.maximum(steepness * (0.5 - tf.square(gap)), -12))

        def along_sight(vectors: tf.Tensor) -> tf.Tensor:
            return tf.reduce_sum(vectors * views.axes[:, :, None, :, 2], -1, keepdims=True)

        weight = tf.exp(splats.log_weight - 1) * parts.presence[:, :, None] ** 3
        usual_radius = tf.reduce_mean(splats.radius, 2, keepdims=True)
        nearness = tf.exp(within(4, -along_sight(splats.offset) / usual_radius))
        colour = (1 + 0.5 * tf.tanh(along_sight(splats.normal))) * self.colours(parts.paint)
        channels = weight * tf.concat([tf.ones_like(nearness), nearness, nearness * colour], -1)
        left = channels[..., None] * profile(rows, 1)[..., None, :]
        left = tf.reshape(left, [*lead, self._count, 5 * rows.shape[-1]])
        sums = tf.matmul(left, profile(columns, 0), transpose_a=True)
        return tf.unstack(tf.reshape(sums, [*lead, 5, rows.shape[-1] * columns.shape[-1]]), 5, 2)


def shown_shares(opacity: tf.Tensor, depth: tf.Tensor) -> tf.Tensor:
    """Each part's share of a pixel's colour, from `opacity` [P, K, N] and `depth` [P, K]."""
    others = 1 - np.eye(depth.shape[1], dtype=np.float32)
    behind = tf.sigmoid(15 * (depth[:, :, None] - depth[:, None])) * others
    shown = opacity * tf.exp(-4 * small.product(behind, opacity))
    return shown / (tf.reduce_sum(shown, 1, keepdims=True) + 1e-6)
