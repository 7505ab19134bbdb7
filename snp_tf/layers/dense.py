"""Fully connected layers over [rows, depth]."""

import itertools
from typing import Any

import keras
import tensorflow as tf

from snp_tf.ops import precision


class Dense(keras.layers.Layer):
    """Keras's own keeps its kernel in a private attribute, which checkpoints would not find.

    Args:
        gain: the kernel's initial variance, times its fan-in. The default suits a ReLU.
        rate_scale: multiplies its learning rate, under an optimizer that sizes its own steps.
    """

    def __init__(
        self,
        depth_in: int,
        depth_out: int,
        gain: float = 2.0,
        rate_scale: float = 1.0,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.rate_scale = rate_scale
        initializer = keras.initializers.VarianceScaling(
            gain / rate_scale**2, distribution="uniform"
        )
        self.kernel = self.add_weight((depth_in, depth_out), initializer)
        self.bias = self.add_weight((depth_out,), "zeros")
        self.built = True

    def call(self, rows: tf.Tensor) -> tf.Tensor:
        rows = rows if self.rate_scale == 1 else self.rate_scale * rows
        return tf.nn.bias_add(precision.product(tf.matmul, rows, self.kernel), self.bias)


class Hidden(keras.layers.Layer):
    """`count` dense layers, each followed by a ReLU."""

    def __init__(self, depth_in: int, width: int, count: int, **options: Any) -> None:
        super().__init__(**options)
        self.count = count
        for index, depths in enumerate(itertools.pairwise([depth_in] + [width] * count)):
            setattr(self, f"layer{index}", Dense(*depths))
        self.built = True

    def call(self, rows: tf.Tensor) -> tf.Tensor:
        for index in range(self.count):
            rows = tf.nn.relu(getattr(self, f"layer{index}")(rows))
        return rows
