"""The encoder of the regression models."""

from typing import Any

import tensorflow as tf

from snp_tf.encoding import PointEncoder
from snp_tf.episode import Points
from snp_tf.layers.dense import Dense, Hidden

# About 8 MiB in a layer of the paper's width, and a whole batch of the paper's tasks.
POINTS_PER_CHUNK = 2**14


def average(code: tf.Tensor, paths: int = 1) -> tf.Tensor:
    """`paths` codes side by side, each a sum and its count -> their means; 0 for an empty set."""
    parts = tf.split(code, [code.shape[-1] // paths - 1, 1] * paths, -1)
    sums, counts = parts[::2], parts[1::2]
    return tf.concat([s * (1 / tf.maximum(n, 1.0)) for s, n in zip(sums, counts, strict=True)], -1)


class SetMLP(PointEncoder):
    """An `Encoder` of vectors: code = (sum_i mlp(x_i, y_i), count), which `average` reads."""

    chunk_size = POINTS_PER_CHUNK

    def __init__(self, point_size: int, width: int, layers: int, **options: Any) -> None:
        super().__init__(**options)
        self.hidden, self.last = Hidden(point_size, width, layers - 1), Dense(width, width, gain=1)
        self.embedding_shape = (width,)

    def embed(self, points: Points) -> tf.Tensor:
        return self.hidden(tf.concat([points.x, points.y], -1))

    def pool(self, total: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
        # The last layer is affine, so it can run once a set instead of once a point.
        count = tf.cast(count[:, None], tf.float32)
        return tf.concat([self.last(total) + (count - 1) * self.last.bias, count], -1)
