"""The Kalman model's encoder and decoder. A NaN in y is a reading that is missing."""

import keras
import tensorflow as tf
import tensorflow_probability as tfp

from snp_tf.episode import Sets
from snp_tf.models.kalman.basis import Basis
from snp_tf.models.kalman.scales import double
from snp_tf.ops.shapes import merge_time, sizes


class GramEncoder(keras.layers.Layer):
    """An `Encoder` that loses nothing. For each column of y, a set's code is its size, and

    sum_i (phi_i, y_i)(phi_i, y_i)' / variance_i,   [K + 1, K + 1].
    """

    takes_missing = True

    def __init__(self, basis: Basis) -> None:
        super().__init__()
        # Private, so that a checkpoint holds the basis's weights once.
        self._basis = basis
        self.embedding_shape = (basis.y_size, (basis.size + 1) ** 2 + 1)
        # Each point is weighed against every anchor, several times and in float64.
        self.point_cost = 4 * basis.size

    def total(self, sets: Sets) -> tf.Tensor:
        x, y, count = map(merge_time, sets)
        (rows, slots, columns), side = sizes(y), self._basis.anchors.shape[0] + 1
        real = tf.sequence_mask(count, slots)[..., None]
        known = merge_time(real & ~tf.math.is_nan(y))
        phi, residual = self._basis.features(merge_time(tf.where(real, x, 0.0)))
        values = tf.transpose(self._basis.y_scale.standardised(tf.where(known, merge_time(y), 0.0)))
        known = double(tf.transpose(known))
        weights = known * tf.math.rsqrt(residual + self._basis.noise()[:, None])
        lines = tf.concat([phi, values[..., None]], -1) * weights[..., None]
        lines = tf.reshape(lines, [columns, rows, slots, side])
        gram = tf.reshape(tf.matmul(lines, lines, transpose_a=True), [columns, rows, side * side])
        size = tf.reduce_sum(tf.reshape(known, [columns, rows, slots]), -1, keepdims=True)
        return tf.transpose(tf.concat([gram, size], -1), [1, 0, 2])

    def pool(self, total: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
        return total


class _Columns(tfp.distributions.Independent):
    """Independent columns, of which the missing ones are integrated out."""

    def _log_prob(self, y: tf.Tensor) -> tf.Tensor:
        missing = tf.math.is_nan(y)
        terms = self.distribution.log_prob(tf.where(missing, 0.0, y))
        return tf.reduce_sum(tf.where(missing, 0.0, terms), -1)


class BasisDecoder(keras.layers.Layer):
    """A `Decoder`. From h = (m, P, c), in standardised units:

    y ~ N(phi . m, exp(phi . c) (phi' P phi + noise) + the interpolation error).
    """

    chunk_size, takes_missing = 2**15, True

    def __init__(self, basis: Basis) -> None:
        super().__init__()
        self.basis, self.y_shape = basis, (basis.y_size,)

    def decode(
        self, h: tf.Tensor, z: tf.Tensor, x: tf.Tensor, owner: tf.Tensor
    ) -> tfp.distributions.Distribution:
        (scenes, columns, _), side = sizes(h), self.basis.anchors.shape[0]
        mean, covariance, inflation = tf.split(double(h), [side, side * side, side], -1)
        phi, residual = (
            tf.experimental.numpy.swapaxes(part, 0, 1) for part in self.basis.features(x)
        )
        # A scene's queries are laid side by side, so that none needs its own copy of P.
        index = tf.range(tf.size(owner))
        rank = index - tf.gather(tf.math.unsorted_segment_min(index, owner, scenes), owner)
        slots, most = tf.stack([owner, rank], 1), tf.reduce_max(rank) + 1
        phi = tf.transpose(tf.scatter_nd(slots, phi, [scenes, most, columns, side]), [0, 2, 1, 3])
        spread = tf.reduce_sum(phi @ tf.reshape(covariance, [-1, columns, side, side]) * phi, -1)
        inflation = tf.exp(tf.linalg.matvec(phi, inflation))
        variance = inflation * (tf.nn.relu(spread) + self.basis.noise()[:, None])
        mean, variance = (
            tf.gather_nd(tf.transpose(moment, [0, 2, 1]), slots)
            for moment in (tf.linalg.matvec(phi, mean), variance)
        )
        return _Columns(self.basis.y_scale.restored(mean, tf.sqrt(variance + residual)), 1)
