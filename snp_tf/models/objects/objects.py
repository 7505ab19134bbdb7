"""The `objects` design's two ends: views vote for objects, and objects are drawn as sprites."""

import keras
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from snp_tf.episode import Points
from snp_tf.layers.cameras import Crop
from snp_tf.layers.conv import Conv
from snp_tf.layers.dense import Dense, Hidden
from snp_tf.layers.encoding import PointEncoder
from snp_tf.layers.sampling import along_axis, centres, grid, sample
from snp_tf.models.configs import TGQNConfig
from snp_tf.models.map.maps import views_at_once
from snp_tf.models.objects.tracks import MOTION_SIZE, Tracks
from snp_tf.models.paper.renderer import pixel_distribution
from snp_tf.ops.shapes import sizes

_VOTERS = 8
# A sprite's cells along a side, the share of a view's side that it spans, and the logit outside it.
_SPRITE_SIZE, _SPRITE_SPAN, _CLEAR = 24, 0.75, -8.0

relu = tf.nn.relu


class VoteEncoder(PointEncoder):
    """An `Encoder` of crops. Each patch votes, with a weight w, for an object's place and looks.

    The code is a map of the canvas that holds (w, w place, w looks), summed over the views.
    """

    def __init__(self, config: TGQNConfig) -> None:
        super().__init__()
        self.config, self.camera = config, Crop(config)
        self.chunk_size = views_at_once(config)
        depth, looks = config.tower_depth, config.z_depth - MOTION_SIZE
        patch, narrow = config.image_size // (2 * _VOTERS), -(-depth // 2)
        self.patches = Conv(config.image_size, 3, narrow, patch, stride=patch)
        self.voters = Conv(2 * _VOTERS, narrow, depth, 2, stride=2)
        self.near, self.far = Conv(_VOTERS, depth + 2, depth, 3), Conv(_VOTERS, depth, depth, 3)
        self.own_vote = Conv(_VOTERS, depth, 1 + looks, 1, gain=1)
        self.vote = Conv(_VOTERS, depth, 3 + looks, 1, gain=0.05)
        self.embedding_shape = (config.map_size, config.map_size, 3 + looks)

    def embed(self, points: Points) -> tf.Tensor:
        own = relu(self.voters(relu(self.patches(self.config.background - points.y))))
        in_view = grid(_VOTERS).reshape(_VOTERS, _VOTERS, 2)
        # Cubed, they mark the view's edge, which cuts objects off.
        edges = tf.broadcast_to(in_view**3, [*sizes(own)[:3], 2])
        around = relu(self.near(tf.concat([own, edges], -1)))
        around += relu(self.far(around))
        log_weight, offset, looks = tf.split(self.vote(around), [1, 2, -1], -1)
        # A patch of bare background starts with no say.
        contrast, own_looks = tf.split(self.own_vote(own), [1, -1], -1)
        weight = tf.exp(tf.minimum(log_weight, 4)) * tf.abs(tf.tanh(contrast))
        place = self.camera.centre(points.x)[:, None, None] / self.camera.share + in_view + offset
        votes = tf.concat([weight, weight * place, weight * (looks + own_looks)], -1)
        cells, _ = self.camera.project(points.x, self.config.map_size)
        placed = sample(votes, tf.range(sizes(votes)[0])[:, None, None], cells)
        return tf.reshape(placed, [-1, *self.embedding_shape])

    def pool(self, total: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
        return total


class SpriteRenderer(keras.layers.Layer):
    """A `Decoder`. An object's looks give its outline, its one colour, and its depth."""

    def __init__(self, config: TGQNConfig) -> None:
        super().__init__()
        self.config, self.camera, depth = config, Crop(config), config.renderer_depth
        self.chunk_size = views_at_once(config)
        self.y_shape = (config.image_size, config.image_size, 3)
        self.hidden = Hidden(config.z_depth - MOTION_SIZE, depth, 2)
        self.outline = Dense(depth, _SPRITE_SIZE**2, gain=0.01)
        self.colour_and_depth = Dense(depth, 4, gain=0.1)

    def decode(
        self, h: tf.Tensor, z: tf.Tensor, x: tf.Tensor, owner: tf.Tensor
    ) -> tfp.distributions.Distribution:
        config, tracks, count = self.config, Tracks.read(h).drawn(z), self.config.objects

        def by_view(values: tf.Tensor, *shape: int) -> tf.Tensor:
            return tf.gather(tf.reshape(values, [-1, count, *shape]), owner)

        hidden = self.hidden(tf.reshape(tracks.looks, [-1, tracks.looks.shape[-1]]))
        # Every object starts as a soft disc, which gives its place a gradient from afar.
        disc = 2 - 5 * np.linalg.norm(grid(_SPRITE_SIZE), axis=1)
        outline = by_view(4 * self.outline(hidden) + (disc - _CLEAR), _SPRITE_SIZE, _SPRITE_SIZE)
        colour, depth = tf.split(by_view(self.colour_and_depth(hidden), 4), [3, 1], -1)

        middle = self.camera.centre(x)[:, None] / self.camera.share - by_view(tracks.place, 2)
        pixels = (middle[..., None] + centres(config.image_size)) / _SPRITE_SPAN
        rows, columns = (along_axis(axis, _SPRITE_SIZE) for axis in tf.unstack(pixels, 2, 2))
        alpha = tf.sigmoid(tf.matmul(rows @ outline, columns, transpose_b=True) + _CLEAR)
        alpha = tf.reshape(alpha, [-1, count, config.image_size**2])
        covers = tf.sigmoid(3 * (tf.transpose(depth, [0, 2, 1]) - depth)) * (1 - tf.eye(count))
        visible = alpha * relu(1 - covers @ alpha)
        canvas = tf.matmul(visible, 0.5 - config.background - colour, transpose_a=True)
        return pixel_distribution(config, tf.reshape(canvas, [-1, *self.y_shape]))
