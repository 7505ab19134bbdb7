"""Functions of x, as interpolations of their values at K anchors. Each column of y has its own."""

import keras
import tensorflow as tf

from snp_tf.models.kalman.scales import Scale, double
from snp_tf.ops.hoisting import HoistingLayer

# The least variance of anything, in standardised units. It keeps every matrix invertible.
JITTER = 1e-7


class Kernel(keras.layers.Layer):
    """A stack of covariance functions, each a sum of four parts with learned variances:

    k(x, x') = common + smooth exp(-r^2 / 2) + rough exp(-r') + own [x = x'],

    where r and r' are distances with a learned length for each axis.
    """

    def __init__(self, stack: tuple[int, ...], x_size: int) -> None:
        super().__init__()
        self.log_variances = self.add_weight((*stack, 4), keras.initializers.Constant(-1.5))
        self.log_lengths = self.add_weight((*stack, 2, x_size), keras.initializers.Constant(-0.7))

    def between(self, x: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
        """[P, Dx] and [K, Dx] -> [*stack, P, K]."""
        squares = tf.square(x[:, None] - other)
        scaled = tf.einsum("...ld,pkd->...lpk", tf.exp(-2 * double(self.log_lengths)), squares)
        smooth, rough = tf.unstack(scaled, 2, -3)
        same = double(tf.reduce_sum(squares, -1) < 1e-10)
        parts = tf.unstack(tf.exp(double(self.log_variances))[..., None, None], 4, -3)
        return (
            parts[0]
            + parts[1] * tf.exp(-0.5 * smooth)
            + parts[2] * tf.exp(-tf.sqrt(rough + 1e-20))
            + (parts[3] + JITTER) * same
        )

    def variance(self) -> tf.Tensor:
        """k(x, x), [*stack]."""
        return tf.reduce_sum(tf.exp(double(self.log_variances)), -1) + JITTER


class Basis(HoistingLayer):
    """y = phi(x) . v + noise, where U v holds the values at the anchors Z, and

    phi(x) = U' k(Z, Z)^-1 k(Z, x).

    The orthogonal `modes` U are patterns over the anchors, from the roughest to the smoothest.
    """

    def __init__(self, x_size: int, y_size: int, anchors: int) -> None:
        super().__init__()
        self.x_size, self.y_size, self.size = x_size, y_size, anchors
        self.x_scale, self.y_scale = Scale(x_size), Scale(y_size)
        self.kernel = Kernel((y_size,), x_size)
        self.anchors = self.add_weight(
            (anchors, x_size), keras.initializers.RandomNormal(0, 1), trainable=False
        )
        self.modes = self.add_weight((y_size, *[anchors] * 2), "zeros", trainable=False)
        self.modes.assign(tf.eye(anchors, batch_shape=[y_size]))
        self.log_noise = self.add_weight((y_size,), keras.initializers.Constant(-5))

    def at_anchors(self, kernel: Kernel) -> tf.Tensor:
        """[*stack, K, K]. The diagonal's share keeps it invertible if two anchors coincide."""
        covariance = kernel.between(double(self.anchors), double(self.anchors))
        return tf.linalg.set_diag(covariance, tf.linalg.diag_part(covariance) * (1 + 1e-10))

    def derive(self) -> tf.Tensor:
        return tf.linalg.inv(self.at_anchors(self.kernel))

    def in_modes(self, values: tf.Tensor) -> tf.Tensor:
        """Values at the anchors [..., D, K, N] -> amounts of the modes."""
        return tf.matmul(double(self.modes), values, transpose_a=True)

    def noise(self) -> tf.Tensor:
        """The variance of a reading, [D]."""
        return tf.exp(double(self.log_noise)) + JITTER

    def features(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """x [P, Dx] -> phi [D, P, K], and the variance of the interpolation error, [D, P]."""
        places, index = tf.raw_ops.UniqueV2(x=x, axis=[0])
        places = tf.ensure_shape(places, [None, x.shape[1]])
        near = self.kernel.between(self.x_scale.standardised(places), double(self.anchors))
        weights = near @ self.derived()
        residual = tf.nn.relu(self.kernel.variance()[:, None] - tf.reduce_sum(weights * near, -1))
        phi = weights @ double(self.modes)
        return tf.gather(phi, index, axis=1), tf.gather(residual, index, axis=1)
