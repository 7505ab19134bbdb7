"""The map design's encoder, dynamics and decoder. Maps are [rows, side, side, depth]."""

import keras
import tensorflow as tf
import tensorflow_probability as tfp

from snp_tf.encoding import PointEncoder
from snp_tf.episode import Points
from snp_tf.layers.cameras import Camera
from snp_tf.layers.conv import Conv, append, light_views_per_chunk
from snp_tf.layers.dense import Dense
from snp_tf.layers.pixels import DEFAULT_PIXELS, Pixels
from snp_tf.layers.sampling import along_axis, centres, sample
from snp_tf.ops.shapes import sizes

# Pixels along the side of the patch that one feature describes, or one ray paints.
PATCH = 4
_LAYERS = 4

relu = tf.nn.relu


def _normalised(maps: tf.Tensor, axes: list[int]) -> tf.Tensor:
    return maps * tf.math.rsqrt(tf.reduce_mean(tf.square(maps), axes, keepdims=True) + 0.1)


class MapEncoder(PointEncoder):
    """An `Encoder` of views. Each cell of the map reads the view's features where it projects.

    A set's code comes from the mean of its views' maps and their number, and is zero without any.
    Each x is a viewpoint of the `camera`, and then a time code of `time_size` numbers.
    """

    def __init__(
        self,
        camera: Camera,
        image_size: int,
        side: int,
        depth: int,
        *,
        time_size: int = 0,
        background: float = 0.0,
    ) -> None:
        super().__init__()
        self.camera, self.side, self.time_size, self.background = (
            camera,
            side,
            time_size,
            background,
        )
        self.chunk_size, narrow = light_views_per_chunk(image_size), -(-depth // 2)
        lifted = self.camera.planes * narrow + self.camera.cell_features + time_size
        self.patches = Conv(image_size, 3, narrow, PATCH, stride=PATCH)
        self.neighbours = Conv(image_size // PATCH, narrow, narrow, 3)
        self.columns = Conv(side, lifted, 3 * narrow, 1)
        self.mix = Conv(side, 3 * narrow, depth, 1)
        self.pooled = Conv(side, depth + 1, depth, 3)
        self.embedding_shape = (side, side, depth)

    def embed(self, points: Points) -> tf.Tensor:
        side = self.side
        features = relu(self.patches(4 * (points.y - self.background)))
        features += relu(self.neighbours(features))
        x, time = tf.split(points.x, [-1, self.time_size], -1)
        places, directions = self.camera.project(tf.stop_gradient(x), side)
        lifted = sample(features, tf.range(sizes(x)[0])[:, None, None], places)
        lifted = tf.reshape(lifted, [-1, side * side, self.camera.planes * features.shape[-1]])
        maps = tf.concat([lifted, directions], -1)
        maps = append(tf.reshape(maps, [-1, side, side, maps.shape[-1]]), time)
        return relu(self.mix(relu(self.columns(maps))))

    def pool(self, total: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
        count = tf.cast(count[:, None], tf.float32)
        mean = total * (1 / tf.maximum(count, 1))[:, None, None]
        # Past a few, more views say little, and training has not seen more.
        code = relu(self.pooled(append(mean, tf.minimum(count, 6) / 2)))
        # Left free, the code grows until it saturates ConvDRAW's gates, and z falls out of use.
        return _normalised(code, [1, 2, 3]) * tf.minimum(count, 1)[:, None, None]


class SlidingMap(keras.layers.Layer):
    """The `Dynamics` of a map in four layers of channels, which the action slides separately.

    m = slide(h_{t-1} + W z_{t-1}; action)
    h_t = m + gate (candidate - m),   with both from a convolution of (m, context, action)

    Sliding moves a thing without repainting it, so it keeps its appearance in a long rollout.
    """

    def __init__(
        self, side: int, code_depth: int, action_size: int, z_depth: int, depth: int
    ) -> None:
        super().__init__()
        self.shape = (side, side, depth)
        self.slides = self.add_weight(
            (action_size, 2 * _LAYERS), keras.initializers.RandomNormal(0, 5e-3)
        )
        self.from_z = Conv(side, z_depth, depth, 1, use_bias=False, gain=1e-3)
        self.from_context = Conv(side, code_depth, 2 * depth, 1, use_bias=False, gain=1)
        self.from_action = Dense(action_size + 1, 2 * depth, gain=1)
        self.from_map = Conv(side, depth, 2 * depth, 3, use_bias=False)
        self.update = Conv(side, 2 * depth, 2 * depth, 1, gain=0.3)

    def initial_state(self, batch: tf.Tensor | int) -> tf.Tensor:
        return tf.zeros([batch, *self.shape])

    def drive(self, context: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        """The last channels hold each layer's slide, in cells."""
        # The extra zero keeps the kernel from being empty in a world without actions.
        steady = self.from_action(tf.pad(action, [[0, 0], [0, 1]]))[:, None, None]
        return append(self.from_context(context) + steady, 10 * action @ self.slides)

    def step(self, drive: tf.Tensor, z: tf.Tensor, memory: tf.Tensor) -> tf.Tensor:
        steady, slides = tf.split(drive, [-1, 2 * _LAYERS], -1)
        moved = self._slide(memory + self.from_z(z), tf.reduce_mean(slides, [1, 2]))
        inner = _normalised(self.from_map(moved) + steady, [3])
        gate, candidate = tf.split(self.update(relu(inner)), 2, -1)
        return moved + tf.sigmoid(2 * gate - 1.5) * (2 * tf.tanh(candidate) - moved)

    def output(self, memory: tf.Tensor) -> tf.Tensor:
        return memory

    def _slide(self, maps: tf.Tensor, cells: tf.Tensor) -> tf.Tensor:
        side, _, depth = self.shape
        sources = centres(side) - tf.reshape(cells, [-1, _LAYERS, 2, 1]) * (2 / side)
        rows, columns = tf.unstack(along_axis(sources, side), 2, 2)
        layers = tf.reshape(maps, [-1, side, side, _LAYERS, depth // _LAYERS])
        layers = tf.einsum("blia,bajlc->blijc", rows, layers)
        return tf.reshape(tf.einsum("bljk,blikc->bijlc", columns, layers), [-1, *self.shape])


class MapRenderer(keras.layers.Layer):
    """A `Decoder`. A scene becomes a finer map for each plane, read where a ray meets it."""

    def __init__(
        self,
        camera: Camera,
        image_size: int,
        side: int,
        h_depth: int,
        z_depth: int,
        depth: int,
        *,
        time_size: int = 0,
        pixels: Pixels = DEFAULT_PIXELS,
    ) -> None:
        super().__init__()
        self.camera, self.side, self.time_size, self.pixels = camera, side, time_size, pixels
        self.chunk_size = light_views_per_chunk(image_size)
        self.reads_h, self.y_shape = h_depth > 0, (image_size, image_size, 3)
        self.rays = rays = image_size // PATCH
        on_a_ray = self.camera.planes * -(-depth // self.camera.planes)
        self.scene = Conv(side, h_depth + z_depth + time_size, 2 * depth, 3)
        self.planes = Conv(side, 2 * depth, 4 * on_a_ray, 1, gain=1)
        self.ray = Conv(rays, on_a_ray + self.camera.ray_features, depth, 1)
        self.neighbours = Conv(rays, depth, depth, 3)
        self.paint = Conv(rays, depth, 3 * PATCH**2, 1, gain=1e-2)

    def decode(
        self, h: tf.Tensor, z: tf.Tensor, x: tf.Tensor, owner: tf.Tensor
    ) -> tfp.distributions.Distribution:
        return self.pixels.around(self.render(h, z, x, owner)[0])

    def render(
        self, h: tf.Tensor, z: tf.Tensor, x: tf.Tensor, owner: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Each view's canvas [P, H, W, 3], and its rays' features [P, H / 4, W / 4, depth]."""
        side, rays, planes = self.side, self.rays, self.camera.planes
        scenes = tf.concat([h, z], -1) if self.reads_h else z
        x, time = tf.split(x, [-1, self.time_size], -1)
        if time.shape[-1]:
            # The GQN's time code says which scene z stands for.
            scenes, owner = append(tf.gather(scenes, owner), time), tf.range(tf.size(owner))
        fine = self.planes(relu(self.scene(scenes)))
        depth = fine.shape[-1] // (4 * planes)
        fine = tf.transpose(tf.reshape(fine, [-1, side, side, planes, 4 * depth]), [0, 3, 1, 2, 4])
        fine = tf.nn.depth_to_space(tf.reshape(fine, [-1, side, side, 4 * depth]), 2)
        places, lines = self.camera.cast(tf.stop_gradient(x), rays)
        met = sample(fine, planes * owner[:, None, None] + tf.range(planes), places)
        met = tf.concat([tf.reshape(met, [-1, rays * rays, planes * depth]), lines], -1)
        features = relu(self.ray(tf.reshape(met, [-1, rays, rays, met.shape[-1]])))
        features = relu(self.neighbours(features))
        return tf.nn.depth_to_space(self.paint(features), PATCH), features
