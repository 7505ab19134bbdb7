"""The `objects` design's encoder and decoder: views vote for objects, which become sprites."""

import keras
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from snp_tf.encoding import PointEncoder
from snp_tf.episode import Points
from snp_tf.layers.cameras import Crop
from snp_tf.layers.conv import Conv, light_views_per_chunk
from snp_tf.layers.dense import Dense, Hidden
from snp_tf.layers.pixels import DEFAULT_PIXELS, Pixels
from snp_tf.layers.sampling import along_axis, centres, grid, sample
from snp_tf.models.objects.tracks import Tracks
from snp_tf.ops.shapes import sizes

_VOTERS = 8
# A sprite's cells along a side, the share of a view's side that it spans, and the logit outside it.
_SPRITE_SIZE, _SPRITE_SPAN, _CLEAR = 24, 0.75, -8.0

relu = tf.nn.relu


class VoteEncoder(PointEncoder):
    """An `Encoder` of crops. Each patch votes, with weight w, for a place and an appearance.

    The code is a map of the canvas that holds (w, w place, w appearance), summed over the views.
    """

    def __init__(
        self,
        camera: Crop,
        image_size: int,
        side: int,
        depth: int,
        appearance_size: int,
        background: float = 0.0,
    ) -> None:
        super().__init__()
        self.camera, self.side, self.background = camera, side, background
        self.chunk_size = light_views_per_chunk(image_size)
        patch, narrow = image_size // (2 * _VOTERS), -(-depth // 2)
        self.patches = Conv(image_size, 3, narrow, patch, stride=patch)
        self.voters = Conv(2 * _VOTERS, narrow, depth, 2, stride=2)
        self.near, self.far = Conv(_VOTERS, depth + 2, depth, 3), Conv(_VOTERS, depth, depth, 3)
        self.own_vote = Conv(_VOTERS, depth, 1 + appearance_size, 1, gain=1)
        self.vote = Conv(_VOTERS, depth, 3 + appearance_size, 1, gain=0.05)
        self.embedding_shape = (side, side, 3 + appearance_size)

    def embed(self, points: Points) -> tf.Tensor:
        own = relu(self.voters(relu(self.patches(self.background - points.y))))
        in_view = grid(_VOTERS).reshape(_VOTERS, _VOTERS, 2)
        # Cubed, they mark the view's edge, which cuts objects off.
        edges = tf.broadcast_to(in_view**3, [*sizes(own)[:3], 2])
        around = relu(self.near(tf.concat([own, edges], -1)))
        around += relu(self.far(around))
        log_weight, offset, appearance = tf.split(self.vote(around), [1, 2, -1], -1)
        # A patch of bare background starts with no say.
        contrast, own_appearance = tf.split(self.own_vote(own), [1, -1], -1)
        weight = tf.exp(tf.minimum(log_weight, 4)) * tf.abs(tf.tanh(contrast))
        place = self.camera.centre(points.x)[:, None, None] / self.camera.share + in_view + offset
        votes = tf.concat([weight, weight * place, weight * (appearance + own_appearance)], -1)
        cells, _ = self.camera.project(points.x, self.side)
        placed = sample(votes, tf.range(sizes(votes)[0])[:, None, None], cells)
        return tf.reshape(placed, [-1, *self.embedding_shape])


class SpriteRenderer(keras.layers.Layer):
    """A `Decoder`. An object's appearance gives its outline, its one colour, and its depth."""

    def __init__(
        self,
        camera: Crop,
        image_size: int,
        objects: int,
        appearance_size: int,
        depth: int,
        pixels: Pixels = DEFAULT_PIXELS,
    ) -> None:
        super().__init__()
        self.camera, self.objects, self.pixels = camera, objects, pixels
        self.chunk_size = light_views_per_chunk(image_size)
        self.y_shape = (image_size, image_size, 3)
        self.hidden = Hidden(appearance_size, depth, 2)
        self.outline = Dense(depth, _SPRITE_SIZE**2, gain=0.01)
        self.colour_and_depth = Dense(depth, 4, gain=0.1)

    def decode(
        self, h: tf.Tensor, z: tf.Tensor, x: tf.Tensor, owner: tf.Tensor
    ) -> tfp.distributions.Distribution:
        tracks, count, image_size = Tracks.read(h).sampled(z), self.objects, self.y_shape[0]

        def by_view(values: tf.Tensor, *shape: int) -> tf.Tensor:
            return tf.gather(tf.reshape(values, [-1, count, *shape]), owner)

        hidden = self.hidden(tf.reshape(tracks.appearance, [-1, tracks.appearance.shape[-1]]))
        # Every object starts as a soft disc, which gives its place a gradient from afar.
        disc = 2 - 5 * np.linalg.norm(grid(_SPRITE_SIZE), axis=1)
        outline = by_view(4 * self.outline(hidden) + (disc - _CLEAR), _SPRITE_SIZE, _SPRITE_SIZE)
        colour, depth = tf.split(by_view(self.colour_and_depth(hidden), 4), [3, 1], -1)

        middle = self.camera.centre(x)[:, None] / self.camera.share - by_view(tracks.place, 2)
        pixels = (middle[..., None] + centres(image_size)) / _SPRITE_SPAN
        rows, columns = (along_axis(axis, _SPRITE_SIZE) for axis in tf.unstack(pixels, 2, 2))
        alpha = tf.sigmoid(tf.matmul(rows @ outline, columns, transpose_b=True) + _CLEAR)
        alpha = tf.reshape(alpha, [-1, count, image_size**2])
        covers = tf.sigmoid(3 * (tf.transpose(depth, [0, 2, 1]) - depth)) * (1 - tf.eye(count))
        visible = alpha * relu(1 - covers @ alpha)
        canvas = tf.matmul(visible, 0.5 - self.pixels.background - colour, transpose_a=True)
        return self.pixels.around(tf.reshape(canvas, [-1, *self.y_shape]))
