"""The optimizers on offer. Both keep the same slots, so checkpoints have one layout."""

import keras
import tensorflow as tf

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


class Adam(keras.optimizers.Adam):
    """Keras's Adam, with each weight updated by one fused operation instead of a dozen."""

    def update_step(
        self, gradient: tf.Tensor, variable: tf.Variable, learning_rate: tf.Tensor
    ) -> None:
        index, step = self._get_variable_index(variable), tf.cast(self.iterations + 1, tf.float32)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self._momentums[index].handle,
            v=self._velocities[index].handle,
            beta1_power=self.beta_1**step,
            beta2_power=self.beta_2**step,
            lr=learning_rate,
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=gradient,
        )


class Muon(Adam):
    """Muon for kernels, and Adam for the other weights.

    A kernel moves along its Nesterov momentum, viewed as a [width * width * in, out] matrix, with
    all singular values set near 1. Weak directions, such as colour beside brightness, are then
    learned as fast as strong ones. Keras's own Muon leaves convolution kernels to Adam.
    """

    def update_step(
        self, gradient: tf.Tensor, variable: tf.Variable, learning_rate: tf.Tensor
    ) -> None:
        index = self._get_variable_index(variable)
        if self._trainable_variables[index].name != "kernel":
            super().update_step(gradient, variable, learning_rate)
            return
        slot = self._momentums[index]
        momentum = _MOMENTUM * slot + (1 - _MOMENTUM) * gradient
        self.assign(slot, momentum)
        ahead = _MOMENTUM * momentum + (1 - _MOMENTUM) * gradient
        direction = orthogonalize(tf.reshape(ahead, [-1, variable.shape[-1]]))
        # A root mean square of 0.2, like Adam's updates, lets both share one learning rate.
        size = 0.2 * max(direction.shape) ** 0.5 * learning_rate
        self.assign_sub(variable, size * tf.reshape(direction, variable.shape))


def orthogonalize(matrix: tf.Tensor) -> tf.Tensor:
    """U S V' -> roughly U V', by five Newton-Schulz iterations."""
    if matrix.shape[0] < matrix.shape[1]:
        return tf.transpose(orthogonalize(tf.transpose(matrix)))
    a, b, c = _NEWTON_SCHULZ
    x = tf.math.divide_no_nan(matrix, tf.norm(matrix))
    for _ in range(5):
        gram = tf.matmul(x, x, transpose_a=True)
        x = a * x + x @ (b * gram + c * (gram @ gram))
    return x


OPTIMIZERS = {"adam": Adam, "muon": Muon}
