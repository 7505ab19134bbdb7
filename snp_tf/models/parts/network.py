"""The small network that every piece of the parts design is made of."""

import itertools
from collections.abc import Callable, Sequence

import keras
import tensorflow as tf

from snp_tf.layers.dense import Dense
from snp_tf.ops import precision, small
from snp_tf.ops.shapes import sizes


class Network(keras.layers.Layer):
    """Dense layers of these `widths` over the last axis, with an activation between them.

    Args:
        gain: of the last layer. A small one lets the network start by changing little.
    """

    def __init__(self, *widths: int, gain: float = 1.0, activation: Callable = small.silu) -> None:
        super().__init__()
        self.count, self.activation = len(widths) - 1, activation
        for index, pair in enumerate(itertools.pairwise(widths)):
            setattr(self, f"layer{index}", Dense(*pair, gain if index == self.count - 1 else 2.0))
        self.built = True

    def __call__(self, inputs: tf.Tensor | Sequence[tf.Tensor], frozen: bool = False) -> tf.Tensor:
        """Several inputs are concatenated. No gradient reaches the weights if they are `frozen`."""
        joined = tf.concat(inputs, -1) if isinstance(inputs, Sequence) else inputs
        rows = tf.reshape(joined, [-1, joined.shape[-1]])
        read = tf.stop_gradient if frozen else tf.convert_to_tensor
        for index in range(self.count):
            layer = getattr(self, f"layer{index}")
            rows = self.activation(rows) if index else rows
            rows = precision.product(tf.matmul, rows, read(layer.kernel.value))
            rows = tf.nn.bias_add(rows, read(layer.bias.value))
        return tf.reshape(rows, [*sizes(joined)[:-1], rows.shape[-1]])


def length(vectors: tf.Tensor, least: float = 1e-2) -> tf.Tensor:
    """[..., C] -> [..., 1]: the Euclidean norm, rounded off near zero so that it has a slope."""
    return tf.sqrt(tf.reduce_sum(tf.square(vectors), -1, keepdims=True) + least**2)


def within(limit: float, numbers: tf.Tensor) -> tf.Tensor:
    """Bounds numbers smoothly, and leaves small ones as they are."""
    return limit * tf.tanh(numbers / limit)
