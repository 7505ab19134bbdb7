"""Convolutions that choose how to run. Their weights are ordinary kernels on every device."""

import functools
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

    def derive(self) -> tf.Tensor:
        kernel = tf.convert_to_tensor(self.kernel)
        return winograd.transform(kernel, self.plan) if self.plan else kernel

    def call(self, maps: tf.Tensor) -> tf.Tensor:
        return self.repeatable()(maps)

    def repeatable(self) -> Callable[[tf.Tensor], tf.Tensor]:
        """This layer as a function whose calls, in one loop body, share the work of a gradient."""
        if self.plan:
            convolve: Callable = winograd.Convolution(self.derived(), self.plan)
        else:
            convolve = functools.partial(precision.product, self._convolve, kernel=self.derived())
        if self.bias is None:
            return convolve
        return lambda maps: tf.nn.bias_add(convolve(maps), self.bias)

    def _plan(self, side: int, in_bulk: bool) -> tiling.Plan | None:
        if not (tile := _tile_for(side / self.stride, in_bulk)):
            return None
        if self.stride == 2:
            return tiling.halving(side, tile)
        return tiling.same_size(side, tile, self.width)

    def _convolve(self, maps: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        if self.width > self.stride:
            return tf.nn.conv2d(maps, kernel, self.stride, "SAME")
        # Patches that do not overlap are one matrix product, which oneDNN runs faster.
        patches = tf.nn.space_to_depth(maps, self.stride) if self.stride > 1 else maps
        _, side, _, depth = patches.shape
        product = tf.reshape(patches, [-1, depth]) @ tf.reshape(kernel, [depth, -1])
        return tf.reshape(product, [-1, side, side, kernel.shape[-1]])


class UpConv(Conv):
    """A transposed 4x4 convolution with stride 2, which doubles the side."""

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

    def _plan(self, side: int, in_bulk: bool) -> tiling.Plan | None:
        return tiling.doubling(side, tile) if (tile := _tile_for(side, in_bulk)) else None

    def _convolve(self, maps: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        count, side, _, _ = sizes(maps)
        shape = [count, 2 * side, 2 * side, kernel.shape[-1]]
        return tf.nn.conv2d_transpose(maps, tf.transpose(kernel, [0, 1, 3, 2]), shape, 2)


def _tile_for(side: float, in_bulk: bool) -> int | None:
    tiles = [tiling.WIDE] * in_bulk + [tiling.NARROW]
    return next((tile for tile in tiles if side % tile == 0), None)


def as_maps(vectors: tf.Tensor, side: int) -> tf.Tensor:
    """[N, D] -> [N, side, side, D], the same at every position."""
    return tf.tile(vectors[:, None, None], [1, side, side, 1])


def append(maps: tf.Tensor, vectors: tf.Tensor) -> tf.Tensor:
    """[N, side, side, C] and [N, D] -> [N, side, side, C + D]. D may be 0."""
    return tf.concat([maps, as_maps(vectors, maps.shape[1])], -1) if vectors.shape[-1] else maps
