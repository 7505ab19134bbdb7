"""Convolutions by a `Plan`, in stock matrix products, so that they differentiate and export.

    maps [N, side, side, in] -> tiles [span^2, R, in] -> products [span^2, out, R]
                             -> tile order [pixels of a tile, out, R] -> maps

R counts the tiles of all the maps. The kernel is on the left of its product: with and without
oneDNN, a matrix on the right is copied first, and with few tiles that takes most of the time.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from snp_tf.ops.gradients import with_gradient
from snp_tf.ops.tiling import Plan

# With so many, transforming a kernel again for the gradient costs little, and frees it meanwhile.
# Chunks have no fixed number of tiles, and their kernels are held for the next chunk anyway.
_MANY_TILES = 128


class Kernel(NamedTuple):
    """A kernel's `taps` [width^2, in, out], and what is multiplied, [span^2, out, in].

    The gradient goes to the taps at once. That of the other would be up to seven times as large,
    and a copy of it would be held for each use.
    """

    taps: tf.Tensor
    transformed: tf.Tensor


def transform(kernel: tf.Tensor, plan: Plan) -> Kernel:
    """Of a kernel [width, width, in, out]."""
    taps = tf.reshape(kernel, [-1, *kernel.shape[-2:]])
    transformed = _of_taps(_spread(plan), tf.linalg.matrix_transpose(taps))
    return Kernel(taps, tf.stop_gradient(transformed))


def cut(maps: tf.Tensor, plan: Plan) -> tf.Tensor:
    """[N, side, side, C] -> [span * span, R, C]. R runs over tile columns, maps and tile rows."""
    return with_gradient(_cut(maps, plan), [maps], lambda slope: _cut_transposed(slope, plan))


def convolve(tiles: tf.Tensor, kernel: Kernel, plan: Plan) -> tf.Tensor:
    """What `cut` gives -> the convolved maps, in `TileOrder`."""

    def pull_back(upstream: tf.Tensor) -> list[tf.Tensor]:
        slope = _paste(upstream, plan.paste.T, plan.phases)
        of_taps = _taps_gradient(tiles, slope, plan)
        # Nothing else needs it until the end, and meanwhile its large operands would pile up.
        with tf.control_dependencies([of_taps]):
            is_whole_batch = (tiles.shape[1] or 0) >= _MANY_TILES
            used = transform(tf.identity(kernel.taps), plan) if is_whole_batch else kernel
            return [tf.matmul(slope, used.transformed, transpose_a=True), of_taps]

    return with_gradient(_convolved(tiles, kernel, plan), [tiles, kernel.taps], pull_back)


class Repeated:
    """`convolve`, for a kernel that is used several times within one loop body.

    The kernel's gradient is one product over all the uses. For a few small maps that is much faster
    than writing and adding a gradient of the kernel's size at every use.
    """

    def __init__(self, kernel: Kernel, plan: Plan) -> None:
        self._kernel, self._plan = kernel, plan
        self._uses: list[tuple[tf.Tensor, tf.Tensor]] = []
        # Each use depends on this, so its gradient is asked for after all of theirs.
        self._link = with_gradient(tf.zeros([]), [kernel.taps], self._kernel_gradient)

    def __call__(self, tiles: tf.Tensor) -> tf.Tensor:
        plan, kernel = self._plan, self._kernel

        def pull_back(upstream: tf.Tensor) -> list[tf.Tensor]:
            slope = _paste(upstream, plan.paste.T, plan.phases)
            self._uses.append((tiles, slope))
            return [tf.matmul(slope, kernel.transformed, transpose_a=True), tf.zeros([])]

        return with_gradient(_convolved(tiles, kernel, plan), [tiles, self._link], pull_back)

    def _kernel_gradient(self, _: tf.Tensor) -> tf.Tensor:
        tiles, slopes = zip(*self._uses, strict=True)
        self._uses.clear()
        return _taps_gradient(tf.concat(tiles, 1), tf.concat(slopes, 2), self._plan)


class TileOrder:
    """The order in which `convolve` leaves its maps: [pixels of a tile, channels, R].

    Work on single pixels can be done in it, and only what is left of them need be put back.
    """

    channel_axis = 1

    def __init__(self, plan: Plan) -> None:
        self._phases, self._tile, self._tiles = plan.phases, len(plan.paste), plan.cut.shape[1]

    def from_maps(self, maps: tf.Tensor) -> tf.Tensor:
        tile, phases, tiles, depth = self._tile, self._phases, self._tiles, maps.shape[-1]
        x = tf.reshape(maps, [-1, tile, phases, tiles, tile, phases, depth])
        x = tf.transpose(x, [2, 1, 4, 5, 6, 3, 0])
        return tf.reshape(x, [(phases * tile) ** 2, depth, -1])

    def to_maps(self, shuffled: tf.Tensor) -> tf.Tensor:
        tile, phases, tiles, depth = self._tile, self._phases, self._tiles, shuffled.shape[1]
        x = tf.reshape(shuffled, [phases, tile, tile, phases, depth, tiles, -1])
        side = tiles * tile * phases
        return tf.reshape(tf.transpose(x, [6, 1, 0, 5, 2, 3, 4]), [-1, side, side, depth])

    def mix(self, shuffled: tf.Tensor, matrix: tf.Tensor) -> tf.Tensor:
        """Multiplies each pixel by `matrix` [in, out]."""
        return tf.matmul(tf.transpose(matrix), shuffled)


def _convolved(tiles: tf.Tensor, kernel: Kernel, plan: Plan) -> tf.Tensor:
    return _paste(tf.matmul(kernel.transformed, tiles, transpose_b=True), plan.paste, plan.phases)


def _taps_gradient(tiles: tf.Tensor, slope: tf.Tensor, plan: Plan) -> tf.Tensor:
    return _of_taps(_spread(plan).T, tf.matmul(tiles, slope, transpose_a=True, transpose_b=True))


def _cut(maps: tf.Tensor, plan: Plan) -> tf.Tensor:
    (span, tiles, side), depth = plan.cut.shape, maps.shape[-1]
    x = _multiply(plan.cut.reshape(-1, side), maps, [-1, side, side * depth])
    x = tf.transpose(tf.reshape(x, [-1, span, tiles, side, depth]), [1, 3, 0, 2, 4])
    x = _multiply(_across(plan.cut, plan.phases).reshape(-1, side), x, [span, side, -1])
    return tf.reshape(x, [span * span, -1, depth])


def _cut_transposed(x: tf.Tensor, plan: Plan) -> tf.Tensor:
    (span, tiles, side), depth = plan.cut.shape, x.shape[-1]
    x = _multiply(_across(plan.cut, plan.phases).reshape(-1, side).T, x, [span, span * tiles, -1])
    x = tf.transpose(tf.reshape(x, [span, side, -1, tiles, depth]), [2, 0, 3, 1, 4])
    x = _multiply(plan.cut.reshape(-1, side).T, x, [-1, span * tiles, side * depth])
    return tf.reshape(x, [-1, side, side, depth])


def _paste(y: tf.Tensor, paste: np.ndarray, phases: int) -> tf.Tensor:
    """Applies `paste` along both axes at once. Twice the passes would cost more than they save."""
    both = np.kron(paste, paste)
    pasted = _multiply(both, y, [phases, both.shape[1], -1])
    return tf.reshape(pasted, [len(both) * phases**2, y.shape[1], -1])


def _spread(plan: Plan) -> np.ndarray:
    return np.kron(plan.spread, _across(plan.spread, plan.phases))


def _of_taps(matrix: np.ndarray, taps: tf.Tensor) -> tf.Tensor:
    return tf.reshape(_multiply(matrix, taps, [1, matrix.shape[1], -1]), [-1, *taps.shape[1:]])


def _across(values: np.ndarray, phases: int) -> np.ndarray:
    """A plan's span runs over phases and then nodes. Along a row it must do the opposite, so that
    the nodes of both axes lie side by side."""
    return values.reshape(phases, -1, *values.shape[1:]).swapaxes(0, 1).reshape(values.shape)


def _multiply(matrix: np.ndarray, tensor: tf.Tensor, shape: list[int]) -> tf.Tensor:
    """Applies `matrix` along the middle axis of `tensor`, viewed in a three-axis `shape`."""
    shape = shape[1:] if shape[0] == 1 else shape
    return tf.matmul(tf.constant(matrix, tf.float32), tf.reshape(tensor, shape), name="tiling")
