"""Convolutions by a `Plan`, in stock matrix products, so that they differentiate and export."""

import numpy as np
import tensorflow as tf

from snp_tf.ops.gradients import with_gradient
from snp_tf.ops.tiling import Plan


def transform(kernel: tf.Tensor, plan: Plan) -> tf.Tensor:
    """[width, width, in, out] -> [span * span, in, out]."""
    width, _, depth_in, depth_out = kernel.shape
    spread = _multiply(np.kron(plan.spread, plan.spread), kernel, [1, width * width, -1])
    return tf.reshape(spread, [-1, depth_in, depth_out])


class Convolution:
    """Applies a kernel from `transform`, once or several times within one loop body.

    The kernel's gradient is one product over all the uses. For a few small maps that is much faster
    than writing and adding a gradient of the kernel's size at every use.
    """

    def __init__(self, transformed: tf.Tensor, plan: Plan) -> None:
        self._transformed, self._plan = transformed, plan
        self._uses: list[tuple[tf.Tensor, tf.Tensor]] = []
        # Each use depends on this, so its gradient is asked for after all of theirs.
        self._link = with_gradient(tf.zeros([]), [transformed], self._kernel_gradient)

    def __call__(self, maps: tf.Tensor) -> tf.Tensor:
        """[N, side, side, in] -> [N, side', side', out]."""
        plan, kernel = self._plan, self._transformed
        tiles = _cut(maps, plan)

        def pull_back(upstream: tf.Tensor) -> list[tf.Tensor]:
            slope = _paste_transposed(upstream, plan)
            self._uses.append((tiles, slope))
            return [_cut_transposed(_through_kernel(slope, kernel), plan), tf.zeros([])]

        return with_gradient(_paste(tf.matmul(tiles, kernel), plan), [maps, self._link], pull_back)

    def _kernel_gradient(self, _: tf.Tensor) -> tf.Tensor:
        tiles, slopes = (tf.concat(parts, 1) for parts in zip(*self._uses, strict=True))
        self._uses.clear()
        return tf.matmul(tiles, slopes, transpose_a=True)


def _through_kernel(slope: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """slope @ kernel'. With few rows, oneDNN is faster when the kernel is on the left."""
    if (slope.shape[1] or np.inf) > 32:
        return tf.matmul(slope, kernel, transpose_b=True)
    return tf.linalg.matrix_transpose(tf.matmul(kernel, tf.linalg.matrix_transpose(slope)))


def _cut(maps: tf.Tensor, plan: Plan) -> tf.Tensor:
    """[N, side, side, C] -> [span * span, N * tiles * tiles, C]."""
    (span, tiles, side), depth = plan.cut.shape, maps.shape[-1]
    x = _multiply(plan.cut.reshape(-1, side), maps, [-1, side, side * depth])
    x = _multiply(plan.cut.reshape(-1, side), x, [-1, side, depth])
    x = tf.transpose(tf.reshape(x, [-1, span, tiles, span, tiles * depth]), [1, 3, 0, 2, 4])
    return tf.reshape(x, [span * span, -1, depth])


def _cut_transposed(x: tf.Tensor, plan: Plan) -> tf.Tensor:
    (span, tiles, side), depth = plan.cut.shape, x.shape[-1]
    x = tf.transpose(tf.reshape(x, [span, span, -1, tiles, tiles * depth]), [2, 0, 3, 1, 4])
    x = _multiply(plan.cut.reshape(-1, side).T, x, [-1, span * tiles, depth])
    x = _multiply(plan.cut.reshape(-1, side).T, x, [-1, span * tiles, side * depth])
    return tf.reshape(x, [-1, side, side, depth])


def _paste(y: tf.Tensor, plan: Plan) -> tf.Tensor:
    """[span * span, N * tiles * tiles, C] -> [N, side', side', C]."""
    (tile, span), phases = plan.paste.shape, plan.phases
    tiles, depth = plan.cut.shape[1], y.shape[-1]
    y = _multiply(plan.paste, y, [phases, span, -1])
    y = _multiply(plan.paste, y, [phases * tile * phases, span, -1])
    y = tf.reshape(y, [phases, tile, phases, tile, -1, tiles, depth])
    side = tiles * tile * phases
    return tf.reshape(tf.transpose(y, [4, 1, 0, 5, 3, 2, 6]), [-1, side, side, depth])


def _paste_transposed(maps: tf.Tensor, plan: Plan) -> tf.Tensor:
    tile, phases = len(plan.paste), plan.phases
    (span, tiles, _), depth = plan.cut.shape, maps.shape[-1]
    y = tf.reshape(maps, [-1, tile, phases, tiles, tile, phases, depth])
    y = tf.transpose(y, [2, 1, 5, 4, 0, 3, 6])
    y = _multiply(plan.paste.T, y, [phases * tile * phases, tile, -1])
    y = _multiply(plan.paste.T, y, [phases, tile, -1])
    return tf.reshape(y, [span * span, -1, depth])


def _multiply(matrix: np.ndarray, tensor: tf.Tensor, shape: list[int]) -> tf.Tensor:
    """Applies `matrix` along the middle axis of `tensor`, viewed in a three-axis `shape`."""
    return tf.matmul(tf.constant(matrix, tf.float32), tf.reshape(tensor, shape), name="tiling")
