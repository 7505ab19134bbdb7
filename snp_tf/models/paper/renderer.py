"""The iterative renderer."""

import keras
import tensorflow as tf
import tensorflow_probability as tfp

from snp_tf.layers.conv import Conv, UpConv, as_maps, views_per_chunk
from snp_tf.layers.conv_lstm import ConvLSTM
from snp_tf.layers.lstm import LSTMState, update
from snp_tf.models.configs import TGQNConfig


def pixel_distribution(config: TGQNConfig, canvas: tf.Tensor) -> tfp.distributions.Distribution:
    """Whole pictures around background + canvas. Laplace's noise fits a median, and not a mean."""
    centre, variance = config.background + canvas, config.pixel_variance
    if config.pixel_noise == "laplace":
        pixels = tfp.distributions.Laplace(centre, (variance / 2) ** 0.5)
    else:
        pixels = tfp.distributions.Normal(centre, variance**0.5)
    return tfp.distributions.Independent(pixels, 3)


class Renderer(keras.layers.Layer):
    """The `Decoder` N(background + canvas^K, pixel_variance). From a zero state and canvas:

    d^k = ConvLSTM(h, z, viewpoint, encode(canvas^{k-1}); d^{k-1})
    canvas^k = canvas^{k-1} + paint(strokes(d^k))

    Without canvas feedback, the `encode` term is left out, and with an `h_depth` of 0, h is.
    """

    def __init__(self, config: TGQNConfig, x_size: int, h_depth: int) -> None:
        super().__init__()
        side, width = config.grid_size, config.kernel_size
        depth, canvas_depth = config.renderer_depth, config.canvas_depth
        self.config, self.reads_h = config, h_depth > 0
        self.y_shape = (config.image_size, config.image_size, 3)
        self.chunk_size = views_per_chunk(side * side * 4 * depth)

        scene_depth = h_depth + config.z_depth
        fed_back = canvas_depth if config.canvas_feedback else 0
        self.lstm = ConvLSTM(
            side, scene_depth, fed_back, depth, width, learned_start=False, in_bulk=True
        )
        self.from_viewpoint = Conv(
            side, x_size, 4 * depth, width, use_bias=False, gain=1, in_bulk=True
        )
        self.refine = Conv(side, depth, canvas_depth, width, in_bulk=True)
        self.enlarge = UpConv(side, canvas_depth, 2 * canvas_depth, in_bulk=True)
        self.paint = UpConv(2 * side, 2 * canvas_depth, 3, gain=1e-4)
        if config.canvas_feedback:
            self.read_fine = Conv(4 * side, 3, 2 * canvas_depth, 4, stride=2)
            self.read_coarse = Conv(
                2 * side, 2 * canvas_depth, canvas_depth, 4, stride=2, in_bulk=True
            )

    def decode(
        self, h: tf.Tensor, z: tf.Tensor, x: tf.Tensor, owner: tf.Tensor
    ) -> tfp.distributions.Distribution:
        config = self.config
        # A scene's share of the gates is the same for all its views and all steps.
        scenes = self.lstm.steady(tf.concat([h, z], -1) if self.reads_h else z)
        viewpoints = self.from_viewpoint(as_maps(config.centred(x), config.grid_size))
        drive = tf.gather(scenes, owner) + viewpoints
        canvas = self._with_feedback(drive) if config.canvas_feedback else self._in_one_coat(drive)
        return pixel_distribution(config, canvas)

    def _with_feedback(self, drive: tf.Tensor) -> tf.Tensor:
        # One blank row serves all views, until the drive broadcasts it.
        blank = tf.zeros([1, *drive.shape[1:3], self.config.renderer_depth])
        state, canvas = LSTMState(blank, blank), tf.zeros([1, *self.y_shape])
        for _ in range(self.config.renderer_steps):
            seen = tf.nn.relu(self.read_coarse(tf.nn.relu(self.read_fine(canvas))))
            state = self.lstm.step(drive, [seen], state)
            canvas += self.paint(self._strokes(state))
        return canvas

    def _in_one_coat(self, drive: tf.Tensor) -> tf.Tensor:
        """`paint` is affine, so it can run once, on the sum of the strokes."""
        state = update(drive, 0.0)
        strokes = self._strokes(state)
        for _ in range(self.config.renderer_steps - 1):
            state = self.lstm.step(drive, [], state)
            strokes += self._strokes(state)
        return self.paint(strokes) + (self.config.renderer_steps - 1) * self.paint.bias

    def _strokes(self, state: LSTMState) -> tf.Tensor:
        return tf.nn.relu(self.enlarge(tf.nn.relu(self.refine(state.hidden))))
