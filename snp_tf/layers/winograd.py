"""Winograd's minimal filtering in stock matrix products, so that it differentiates and exports.

Along one axis, TILE outputs of a filter g with r taps take TILE + r - 1 multiplications:

    y = A [(G g) * (B d)]

where d is the inputs under the tile. Over both axes that is 6.25 times fewer multiplications for a
5x5 kernel, and 4 times fewer for 3x3. A 4x4 kernel with stride 2, forward or transposed, is two
interleaved 2-tap filters per axis, and needs 2.56 times fewer.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from snp_tf.gradients import with_gradient

TILE = 4
_NODES = (0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5)
WIDEST = len(_NODES) + 2 - TILE


@dataclasses.dataclass(frozen=True)
class Plan:
    """One axis of a convolution, for square maps of one size.

    Attributes:
        cut: [span, tiles, side]. Pads, cuts overlapping tiles and applies B, all in one.
        spread: [span, width], which is G.
        paste: [outputs of a tile, span], which is A.
    """

    cut: np.ndarray
    spread: np.ndarray
    paste: np.ndarray


class _Filter(NamedTuple):
    """Kernel `taps` that slide over the inputs from `start` on, and add to a tile's `outputs`."""

    taps: list[int]
    start: int
    outputs: slice = slice(None)


def same_size(side: int, width: int) -> Plan:
    """y[i] = sum_k g[k] d[i + k - width // 2]."""
    return _plan(side, [_Filter(list(range(width)), -(width // 2))], stride=1, outputs=TILE)


def halving(side: int) -> Plan:
    """y[i] = sum_k g[k] d[2 i + k - 1], for 4 taps."""
    return _plan(side, [_Filter([0, 2], -1), _Filter([1, 3], 0)], stride=2, outputs=TILE)


def doubling(side: int) -> Plan:
    """y[2 i + k - 1] += g[k] d[i], for 4 taps."""
    even, odd = _Filter([3, 1], -1, slice(0, None, 2)), _Filter([2, 0], 0, slice(1, None, 2))
    return _plan(side, [even, odd], stride=1, outputs=2 * TILE)


def _plan(side: int, filters: list[_Filter], stride: int, outputs: int) -> Plan:
    width = sum(len(part.taps) for part in filters)
    cuts, spreads, pastes = [], [], []
    for part in filters:
        a, g, b = _toom_cook(len(part.taps))
        tile_starts = part.start + np.arange(0, side, TILE * stride)
        inputs = tile_starts[:, None] + stride * np.arange(len(b))
        # An input outside the map matches no column, and that is the zero padding.
        cuts.append(np.einsum("si,tij->stj", b, inputs[..., None] == np.arange(side)))
        spreads.append(g @ np.eye(width)[part.taps])
        pastes.append(np.eye(outputs)[:, part.outputs] @ a)
    return Plan(np.concatenate(cuts), np.concatenate(spreads), np.concatenate(pastes, axis=1))


def _toom_cook(taps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A, G and B, from evaluating polynomials at the nodes and at infinity."""
    span = TILE + taps - 1

    def evaluate(terms: int) -> np.ndarray:
        return np.vstack([np.vander(_NODES[: span - 1], terms, increasing=True), np.eye(terms)[-1]])

    return evaluate(TILE).T, evaluate(taps), np.linalg.inv(evaluate(span)).T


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

        def pull_back(upstream: tf.Tensor) -> list[tf.Tensor]:
            slope = _paste_transposed(upstream, plan)
            self._uses.append((maps, slope))
            return [_cut_transposed(tf.matmul(slope, kernel, transpose_b=True), plan), tf.zeros([])]

        return with_gradient(_paste(_cut(maps, plan) @ kernel, plan), [maps, self._link], pull_back)

    def _kernel_gradient(self, _: tf.Tensor) -> tf.Tensor:
        maps, slopes = map(list, zip(*self._uses, strict=True))
        self._uses.clear()
        # Tiles are several times larger than maps, so they are cut again now instead of kept.
        with tf.control_dependencies(slopes):
            tiles = _cut(tf.concat(maps, 0), self._plan)
        return tf.matmul(tiles, tf.concat(slopes, 1), transpose_a=True)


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
    (outputs, span), tiles, depth = plan.paste.shape, plan.cut.shape[1], y.shape[-1]
    y = _multiply(plan.paste, y, [1, span, -1])
    y = _multiply(plan.paste, y, [outputs, span, -1])
    y = tf.transpose(tf.reshape(y, [outputs, outputs, -1, tiles, depth]), [2, 0, 3, 1, 4])
    return tf.reshape(y, [-1, tiles * outputs, tiles * outputs, depth])


def _paste_transposed(maps: tf.Tensor, plan: Plan) -> tf.Tensor:
    (outputs, span), tiles, depth = plan.paste.shape, plan.cut.shape[1], maps.shape[-1]
    y = tf.transpose(tf.reshape(maps, [-1, outputs, tiles, outputs, depth]), [1, 3, 0, 2, 4])
    y = _multiply(plan.paste.T, y, [outputs, outputs, -1])
    y = _multiply(plan.paste.T, y, [1, outputs, -1])
    return tf.reshape(y, [span * span, -1, depth])


def _multiply(matrix: np.ndarray, tensor: tf.Tensor, shape: list[int]) -> tf.Tensor:
    """Applies `matrix` along the middle axis of `tensor`, viewed in a three-axis `shape`."""
    return tf.constant(matrix, tf.float32) @ tf.reshape(tensor, shape)
