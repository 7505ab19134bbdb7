"""The iterative renderer."""

from collections.abc import Callable

import keras
import tensorflow as tf
import tensorflow_probability as tfp

from snp_tf.layers.conv import Conv, UpConv, as_maps, views_per_chunk
from snp_tf.layers.conv_lstm import ConvLSTM
from snp_tf.layers.lstm import LSTMState, update
from snp_tf.layers.pixels import DEFAULT_PIXELS, Pixels


class Renderer(keras.layers.Layer):
    """The `Decoder` `pixels.around(canvas^K)`, for K `steps`. From a zero state and canvas:

    d^k = ConvLSTM(h, z, viewpoint, encode(canvas^{k-1}); d^{k-1})
    canvas^k = canvas^{k-1} + paint(strokes(d^k))

    Without canvas feedback, the `encode` term is left out, and with an `h_depth` of 0, h is.
    A pixel of the canvas is a patch of the picture, and h and z are maps of a quarter of the
    canvas's side. The layers see `prepare_x` of the viewpoints.
    """

    def __init__(
        self,
        image_size: int,
        x_size: int,
        h_depth: int,
        z_depth: int,
        *,
        depth: int,
        canvas_depth: int,
        steps: int,
        width: int,
        patch_size: int = 1,
        canvas_feedback: bool = True,
        pixels: Pixels = DEFAULT_PIXELS,
        prepare_x: Callable = tf.identity,
    ) -> None:
        super().__init__()
        self.side = side = image_size // (4 * patch_size)
        self.patch_size, colours = patch_size, 3 * patch_size**2
        self.canvas_shape = (4 * side, 4 * side, colours)
        self.depth, self.steps, self.canvas_feedback = depth, steps, canvas_feedback
        self.pixels, self.prepare_x = pixels, prepare_x
        self.reads_h, self.y_shape = h_depth > 0, (image_size, image_size, 3)
        self.chunk_size = views_per_chunk(side * side * 4 * depth)

        scene_depth = h_depth + z_depth
        fed_back = canvas_depth if canvas_feedback else 0
        self.lstm = ConvLSTM(
            side, scene_depth, fed_back, depth, width, learned_start=False, in_bulk=True
        )
        self.from_viewpoint = Conv(
            side, x_size, 4 * depth, width, use_bias=False, gain=1, in_bulk=True
        )
        self.refine = Conv(side, depth, canvas_depth, width, in_bulk=True)
        self.enlarge = UpConv(side, canvas_depth, 2 * canvas_depth, in_bulk=True)
        self.paint = UpConv(2 * side, 2 * canvas_depth, colours, gain=1e-4)
        if canvas_feedback:
            self.read_fine = Conv(4 * side, colours, 2 * canvas_depth, 4, stride=2)
            self.read_coarse = Conv(
                2 * side, 2 * canvas_depth, canvas_depth, 4, stride=2, in_bulk=True
            )

    def decode(
        self, h: tf.Tensor, z: tf.Tensor, x: tf.Tensor, owner: tf.Tensor
    ) -> tfp.distributions.Distribution:
        # A scene's share of the gates is the same for all its views and all steps.
        scenes = self.lstm.steady(tf.concat([h, z], -1) if self.reads_h else z)
        viewpoints = self.from_viewpoint(as_maps(self.prepare_x(x), self.side))
        drive = tf.gather(scenes, owner) + viewpoints
        render = self._with_feedback if self.canvas_feedback else self._without_feedback
        canvas = render(drive)
        if self.patch_size > 1:
            canvas = tf.nn.depth_to_space(canvas, self.patch_size)
        return self.pixels.around(canvas)

    def _with_feedback(self, drive: tf.Tensor) -> tf.Tensor:
        # One blank row serves all views, until the drive broadcasts it.
        blank = tf.zeros([1, *drive.shape[1:3], self.depth])
        state, canvas = LSTMState(blank, blank), tf.zeros([1, *self.canvas_shape])
        for _ in range(self.steps):
            seen = tf.nn.relu(self.read_coarse(tf.nn.relu(self.read_fine(canvas))))
            state = self.lstm.step(drive, [seen], state)
            canvas += self.paint(self._strokes(state))
        return canvas

    def _without_feedback(self, drive: tf.Tensor) -> tf.Tensor:
        """`paint` is affine, so it can run once, on the sum of the strokes."""
        state = update(drive, 0.0)
        strokes = self._strokes(state)
        for _ in range(self.steps - 1):
            state = self.lstm.step(drive, [], state)
            strokes += self._strokes(state)
        return self.paint(strokes) + (self.steps - 1) * self.paint.bias

    def _strokes(self, state: LSTMState) -> tf.Tensor:
        return tf.nn.relu(self.enlarge(tf.nn.relu(self.refine(state.hidden))))
