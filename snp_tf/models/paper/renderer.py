"""The iterative renderer."""

from collections.abc import Callable

import tensorflow as tf
import tensorflow_probability as tfp

from snp_tf.layers.conv import Conv, UpConv, as_maps, views_per_chunk
from snp_tf.layers.conv_lstm import ConvLSTM
from snp_tf.layers.lstm import LSTMState, update
from snp_tf.layers.pixels import DEFAULT_PIXELS, Pixels
from snp_tf.ops.hoisting import HoistingLayer


class Renderer(HoistingLayer):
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
        self.from_viewpoint = Conv(side, x_size, 4 * depth, width, use_bias=False, gain=1)
        self.refine = Conv(side, depth, canvas_depth, width, in_bulk=True)
        self.enlarge = UpConv(side, canvas_depth, 2 * canvas_depth, in_bulk=True)
        self.paint = UpConv(2 * side, 2 * canvas_depth, colours, gain=1e-4)
        if canvas_feedback:
            self.read_fine = Conv(4 * side, colours, 2 * canvas_depth, 4, stride=2)
            self.read_coarse = Conv(
                2 * side, 2 * canvas_depth, canvas_depth, 4, stride=2, in_bulk=True
            )

    @property
    def training_chunk_size(self) -> int:
        """A gradient holds the activations of all the steps."""
        return max(1, 3 * self.chunk_size // 5)

    def derive(self) -> tf.Tensor:
        """A viewpoint is the same all over its map, so each of its numbers scales a fixed map."""
        size = self.from_viewpoint.kernel.shape[2]
        return tf.reshape(self.from_viewpoint(as_maps(tf.eye(size), self.side)), [size, -1])

    def decode(
        self, h: tf.Tensor, z: tf.Tensor, x: tf.Tensor, owner: tf.Tensor
    ) -> tfp.distributions.Distribution:
        # A scene's share of the gates is the same for all its views and all steps.
        scenes = self.lstm.steady(tf.concat([h, z], -1) if self.reads_h else z)
        viewpoints = tf.reshape(self.prepare_x(x) @ self.derived(), [-1, *scenes.shape[1:]])
        drive = tf.gather(scenes, owner) + viewpoints
        render = self._with_feedback if self.canvas_feedback else self._without_feedback
        canvas = render(drive)
        if self.patch_size > 1:
            canvas = tf.nn.depth_to_space(canvas, self.patch_size)
        return self.pixels.around(canvas)

    def _with_feedback(self, drive: tf.Tensor) -> tf.Tensor:
        def read(canvas: tf.Tensor, hidden: tf.Tensor) -> tf.Tensor:
            seen = tf.nn.relu(self.read_coarse(tf.nn.relu(self.read_fine(canvas))))
            return tf.concat([seen, hidden], -1)

        # One blank row serves all views, until the drive broadcasts it.
        recurrent, blank = self.lstm.recurrent, tf.zeros([1, *drive.shape[1:3], self.depth])
        canvas = tf.zeros([1, *self.canvas_shape])
        first = drive + recurrent(read(canvas, blank))
        first, drive = map(recurrent.order.from_maps, (first, drive))
        hidden, cell = self._update(first, 0.0)
        for step in range(self.steps):
            if step:
                feedback = recurrent.in_order(recurrent.cut(read(canvas, hidden)))
                hidden, cell = self._update(feedback + drive, cell)
            strokes = self._strokes(self.refine.cut(hidden))
            canvas += self.paint.of_ordered(strokes, self.enlarge.order)
        return canvas

    def _without_feedback(self, drive: tf.Tensor) -> tf.Tensor:
        """`paint` is affine, so it can run once, on the sum of the strokes."""
        recurrent = self.lstm.recurrent
        drive = recurrent.order.from_maps(drive)
        hidden, cell = self._update(drive, 0.0)
        strokes = [self._strokes(tiles := self.refine.cut(hidden))]
        for _ in range(self.steps - 1):
            hidden, cell = self._update(recurrent.in_order(tiles) + drive, cell)
            strokes.append(self._strokes(tiles := self.refine.cut(hidden)))
        canvas = self.paint.of_ordered(tf.add_n(strokes), self.enlarge.order)
        return canvas + (self.steps - 1) * self.paint.bias

    def _update(self, gates: tf.Tensor, cell: tf.Tensor | float) -> LSTMState:
        """The gates and the cell stay in the convolution's order. Only `hidden` becomes maps."""
        order = self.lstm.recurrent.order
        hidden, cell = update(gates, cell, order.channel_axis)
        return LSTMState(order.to_maps(hidden), cell)

    def _strokes(self, tiles: tf.Tensor) -> tf.Tensor:
        """From the tiles of `hidden`, and in the order of `enlarge`."""
        refined = tf.nn.relu(self.refine.of_tiles(tiles))
        return tf.nn.relu(self.enlarge.in_order(self.enlarge.cut(refined)))
