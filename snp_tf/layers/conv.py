"""Convolutions that choose how to run. Their weights are ordinary kernels on every device."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from snp_tf.ops import precision, tiling, winograd
from snp_tf.ops.hoisting import HoistingLayer
from snp_tf.ops.shapes import sizes

# Strided convolutions to or from so few channels, such as a picture's, gain nothing from tiling.
_THIN = 16


def prefers_tiles() -> bool:
    """A GPU's library has fast convolutions of its own."""
    return not tf.config.get_visible_devices("GPU")


def views_per_chunk(values_per_view: int) -> int:
    """How many views to convolve at once, given the size of their typical maps.

    On a CPU that is 24 at the paper's size: fewer starve the matrix products, and more spill out
    of the cache. A GPU needs more to be kept busy.
    """
    return max(1, (3 * 2**20 if prefers_tiles() else 2**24) // values_per_view)


def light_views_per_chunk(image_size: int) -> int:
    """The same for layers that work on patches: 512 at 64x64, and as many pixels if larger."""
    return 2**21 // max(image_size, 64) ** 2


class MapOrder:
    """The counterpart of `winograd.TileOrder`, for convolutions that leave plain maps."""

    channel_axis = -1

    def from_maps(self, maps: tf.Tensor) -> tf.Tensor:
        return maps

    to_maps = from_maps

    def mix(self, maps: tf.Tensor, matrix: tf.Tensor) -> tf.Tensor:
        """Multiplies each pixel by `matrix` [in, out]."""
        rows = tf.reshape(maps, [-1, maps.shape[-1]]) @ matrix
        return tf.reshape(rows, [-1, *maps.shape[1:3], matrix.shape[1]])


class Conv(HoistingLayer):
    """A zero-padded convolution: [N, side, side, depth_in] -> [N, side', side', depth_out].

    Args:
        stride: 1 keeps the side and needs an odd width; 2 halves it and needs a width of 2 or 4.
        gain: the kernel's initial variance, times its fan-in. The default suits a ReLU.
        in_bulk: whether it runs on a whole chunk of views at once, and so gains from wide tiles.
        options: those of any Keras layer, such as `name`.
    """

    def __init__(
        self,
        side: int,
        depth_in: int,
        depth_out: int,
        width: int,
        *,
        stride: int = 1,
        use_bias: bool = True,
        gain: float = 2.0,
        in_bulk: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.width, self.stride = width, stride
        initializer = keras.initializers.VarianceScaling(gain, distribution="uniform")
        self.kernel = self.add_weight((width, width, depth_in, depth_out), initializer)
        self.bias: Any = self.add_weight((depth_out,), "zeros") if use_bias else None
        thin = stride > 1 and min(depth_in, depth_out) < _THIN
        # A narrow kernel gains nothing from tiling a map that is a single tile.
        small = side <= tiling.NARROW and width < tiling.WIDEST_FILTER
        self._tiling = None
        if prefers_tiles() and not (thin or small) and stride < width <= tiling.WIDEST_FILTER:
            self._tiling = self._plan(side, in_bulk)
        self.built = True

    @property
    def plan(self) -> tiling.Plan | None:
        """Tiles magnify rounding errors, which bfloat16 has no room for."""
        return None if precision.is_mixed() else self._tiling

    @property
    def order(self) -> winograd.TileOrder | MapOrder:
        return winograd.TileOrder(self.plan) if self.plan else MapOrder()

    def derive(self) -> winograd.Kernel | tuple[()]:
        return winograd.transform(self._tiled_kernel(), self.plan) if self.plan else ()

    def gradient_sources(self, derived: Any) -> list:
        return list(derived[:1])

    def call(self, maps: tf.Tensor) -> tf.Tensor:
        return self.of_tiles(self.cut(maps))

    def repeatable(self) -> Callable[[tf.Tensor], tf.Tensor]:
        """This layer as a function whose calls, in one loop body, share the work of a gradient."""
        if not self.plan:
            return self.call
        convolve = winograd.Repeated(self.derived(), self.plan)
        return lambda maps: self._biased(self.order.to_maps(convolve(self.cut(maps))))

    def cut(self, maps: tf.Tensor) -> tf.Tensor:
        """The first stage. Layers of the same side, width, stride and `in_bulk` can share it."""
        return winograd.cut(maps, self.plan) if self.plan else maps

    def in_order(self, tiles: tf.Tensor) -> tf.Tensor:
        """The second stage: what `cut` gives -> the result without a bias, in `order`."""
        if self.plan:
            return winograd.convolve(tiles, self.derived(), self.plan)
        return precision.product(self._convolve, tiles, self.kernel.value)

    def of_tiles(self, tiles: tf.Tensor) -> tf.Tensor:
        """What `cut` gives -> the result."""
        return self._biased(self.order.to_maps(self.in_order(tiles)))

    def _tiled_kernel(self) -> tf.Tensor:
        return tf.convert_to_tensor(self.kernel)

    def _biased(self, maps: tf.Tensor) -> tf.Tensor:
        return maps if self.bias is None else tf.nn.bias_add(maps, self.bias)

    def _plan(self, side: int, in_bulk: bool) -> tiling.Plan | None:
        if not (tile := _tile_for(side / self.stride, in_bulk)):
            return None
        if self.stride == 2:
            return tiling.halving(side, tile)
        return tiling.same_size(side, tile, self.width)

    def _convolve(self, maps: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        if self.width > self.stride:
            return _library_conv(maps, kernel, self.stride)
        # Patches that do not overlap are one matrix product, which oneDNN runs faster.
        patches = tf.nn.space_to_depth(maps, self.stride) if self.stride > 1 else maps
        return MapOrder().mix(patches, tf.reshape(kernel, [patches.shape[-1], -1]))


class UpConv(Conv):
    """A transposed 4x4 convolution with stride 2, which doubles the side.

    Its output is so much larger than its input that adding a bias to it would take a tenth of its
    time. So a tiled input gets a channel of ones, whose middle taps are the bias.
    """

    def __init__(
        self,
        side: int,
        depth_in: int,
        depth_out: int,
        gain: float = 2.0,
        in_bulk: bool = False,
        **options: Any,
    ) -> None:
        # Only a quarter of the taps reach any one output.
        super().__init__(
            side, depth_in, depth_out, 4, stride=2, gain=4 * gain, in_bulk=in_bulk, **options
        )

    def cut(self, maps: tf.Tensor) -> tf.Tensor:
        ones = [[0, 0], [0, 0], [0, 0], [0, 1]]
        return super().cut(tf.pad(maps, ones, constant_values=1.0)) if self.plan else maps

    def in_order(self, tiles: tf.Tensor) -> tf.Tensor:
        """With the bias."""
        values = super().in_order(tiles)
        return values if self.plan else tf.nn.bias_add(values, self.bias)

    def _tiled_kernel(self) -> tf.Tensor:
        middle = tf.pad(tf.ones([2, 2, 1, 1]), [[1, 1], [1, 1], [0, 0], [0, 0]])
        return tf.concat([self.kernel, middle * self.bias], 2)

    def _biased(self, maps: tf.Tensor) -> tf.Tensor:
        return maps

    def _plan(self, side: int, in_bulk: bool) -> tiling.Plan | None:
        return tiling.doubling(side, tile) if (tile := _tile_for(side, in_bulk)) else None

    def _convolve(self, maps: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        return _doubled(maps, kernel)

    def of_ordered(self, values: tf.Tensor, order: winograd.TileOrder | MapOrder) -> tf.Tensor:
        """This layer's result, for maps that are in another layer's `order`."""
        _, _, depth_in, depth_out = self.kernel.shape
        if 16 * depth_out >= depth_in:
            return self(order.to_maps(values))
        # Each pixel's 4x4 dab is smaller than the pixel, and so is cheaper to put in order.
        matrix = tf.reshape(tf.transpose(self.kernel, [2, 0, 1, 3]), [depth_in, -1])
        dabs = order.to_maps(precision.product(order.mix, values, matrix))
        places = tf.reshape(tf.eye(16 * depth_out), [4, 4, depth_out, -1])
        return _doubled(dabs, tf.linalg.matrix_transpose(places)) + self.bias


def _library_conv(maps: tf.Tensor, kernel: tf.Tensor, stride: int) -> tf.Tensor:
    """On a CPU, a lone map gets a blank one beside it.

    With AVX2, oneDNN 3.14 gives a batch of one to its reference code, which is many times slower.
    """
    if (maps.shape[0] or 1) > 1 or not prefers_tiles():
        return tf.nn.conv2d(maps, kernel, stride, "SAME")
    count = sizes(maps)[0]
    padded = tf.pad(maps, [[0, tf.maximum(2 - count, 0)], [0, 0], [0, 0], [0, 0]])
    convolved = tf.nn.conv2d(padded, kernel, stride, "SAME")
    return tf.ensure_shape(convolved[:count], [maps.shape[0], *convolved.shape[1:]])


def _doubled(maps: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    count, side, _, _ = sizes(maps)
    shape = [count, 2 * side, 2 * side, kernel.shape[-1]]
    return tf.nn.conv2d_transpose(maps, tf.linalg.matrix_transpose(kernel), shape, 2)


def _tile_for(side: float, in_bulk: bool) -> int | None:
    tiles = [tiling.WIDE] * in_bulk + [tiling.NARROW]
    return next((tile for tile in tiles if side % tile == 0), None)


def as_maps(vectors: tf.Tensor, side: int) -> tf.Tensor:
    """[N, D] -> [N, side, side, D], the same at every position."""
    return tf.tile(vectors[:, None, None], [1, side, side, 1])


def append(maps: tf.Tensor, vectors: tf.Tensor) -> tf.Tensor:
    """[N, side, side, C] and [N, D] -> [N, side, side, C + D]. D may be 0."""
    return tf.concat([maps, as_maps(vectors, maps.shape[1])], -1) if vectors.shape[-1] else maps
