"""Memory and evidence without weights. They need codes that add up over a union of sets."""

from collections.abc import Callable

import keras
import tensorflow as tf

from snp_tf.ops.shapes import sizes


class RunningSum(keras.layers.Layer):
    """The `Dynamics` h_t = read(context_1 + ... + context_t). It ignores z."""

    def __init__(self, code_shape: tuple[int, ...], read: Callable = tf.identity) -> None:
        super().__init__()
        self.code_shape, self.read = code_shape, read

    def initial_state(self, batch: tf.Tensor | int) -> tf.Tensor:
        return tf.zeros([batch, *self.code_shape])

    def drive(self, context: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        return context

    def step(self, drive: tf.Tensor, z: tf.Tensor, memory: tf.Tensor) -> tf.Tensor:
        return memory + drive

    def output(self, memory: tf.Tensor) -> tf.Tensor:
        return self.read(memory)


def this_step(observed: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
    """The `Evidence` of a step's own points."""
    return observed


def steps_so_far(observed: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
    """The `Evidence` of all points up to each step."""
    return tf.cumsum(observed, axis=1)


class WholeEpisode:
    """The `Evidence` of all points, the same at every step."""

    looks_ahead = True

    def __call__(self, observed: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        return tf.broadcast_to(tf.reduce_sum(observed, 1, keepdims=True), sizes(observed))
