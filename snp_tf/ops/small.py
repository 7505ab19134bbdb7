"""Operations on small tensors, written so that TensorFlow does not hand them to oneDNN.

Each call into oneDNN costs as much as ten small operations of TensorFlow's own, and a stream's
step would spend most of its time on them.
"""

from typing import Any

import tensorflow as tf


def product(left: Any, right: Any, transpose_a: bool = False, transpose_b: bool = False) -> Any:
    """`tf.matmul`, for stacks of small float32 matrices."""
    return tf.raw_ops.BatchMatMulV3(
        x=left, y=right, Tout=tf.float32, adj_x=transpose_a, adj_y=transpose_b
    )


def silu(numbers: tf.Tensor) -> tf.Tensor:
    """x sigmoid(x)."""
    half = 0.5 * numbers
    return half + half * tf.tanh(half)


def softmax(logits: tf.Tensor, axis: int = -1) -> tf.Tensor:
    odds = tf.exp(logits - tf.stop_gradient(tf.reduce_max(logits, axis, keepdims=True)))
    return odds / tf.reduce_sum(odds, axis, keepdims=True)
