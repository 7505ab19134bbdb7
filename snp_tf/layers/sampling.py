"""Bilinear sampling of square maps, whose coordinates (row, column) run from -1 to 1."""

import numpy as np
import tensorflow as tf

from snp_tf.ops.gradients import with_gradient
from snp_tf.ops.shapes import sizes


def centres(side: int) -> np.ndarray:
    """The coordinate of each cell along one axis."""
    return (np.arange(side, dtype=np.float32) + 0.5) * 2 / side - 1


def grid(side: int) -> np.ndarray:
    """The coordinates of all cells, [side * side, 2]."""
    return np.stack(np.meshgrid(centres(side), centres(side), indexing="ij"), -1).reshape(-1, 2)


def along_axis(places: tf.Tensor, side: int) -> tf.Tensor:
    """Coordinates [...] -> the weight of each cell of one axis, [..., side]. It has a gradient."""
    return tf.nn.relu(1 - tf.abs(places[..., None] - centres(side)) * (side / 2))


def sample(maps: tf.Tensor, which: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
    """Maps [S, side, side, C] of the numbers `which` at `places` [..., 2] -> [..., C].

    Outside a map is zero. The gradient reaches the maps only.
    """
    _, side, _, depth = maps.shape
    width = side + 3
    table = tf.reshape(tf.pad(maps, [[0, 0], [1, 2], [1, 2], [0, 0]]), [-1, depth])
    cells = tf.clip_by_value((tf.stop_gradient(places) + 1) * (side / 2) + 0.5, 0, side + 1)
    row, column = tf.unstack(tf.cast(cells, tf.int32), 2, -1)
    down, across = tf.unstack(tf.reshape(cells - tf.floor(cells), [-1, 2]), 2, -1)
    first = tf.reshape((which * width + row) * width + column, [-1])
    corners = tf.reshape(tf.stack([first + step for step in (0, 1, width, width + 1)], 1), [-1])
    weights = [a * b for a in (1 - down, down) for b in (1 - across, across)]
    # One sparse product, where gathering would write out all four corners.
    matrix = tf.SparseTensor(
        tf.cast(tf.stack([tf.range(tf.size(corners)) // 4, corners], 1), tf.int64),
        tf.reshape(tf.stack(weights, 1), [-1]),
        tf.cast([tf.size(first), tf.shape(table)[0]], tf.int64),
    )
    product = with_gradient(
        tf.sparse.sparse_dense_matmul(matrix, table),
        [table],
        lambda upstream: [tf.sparse.sparse_dense_matmul(matrix, upstream, adjoint_a=True)],
    )
    return tf.reshape(product, [*sizes(places)[:-1], depth])
