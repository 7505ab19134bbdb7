"""The Kalman filter. It computes in float64, and remembers in float32 like every other model."""

import math
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from snp_tf.models.kalman.adapt import adapt
from snp_tf.models.kalman.basis import Basis
from snp_tf.models.kalman.calibration import Calibration, Calibrator
from snp_tf.models.kalman.motion import Moments, Motion
from snp_tf.models.kalman.scales import double, single
from snp_tf.ops.shapes import repeat_rows


class Memory(NamedTuple):
    """`time` [B, 1] is that of the last step, and `begun` [B, 1] is 1 after the first."""

    moments: Moments
    calibration: Calibration
    time: tf.Tensor
    begun: tf.Tensor


class Filter(keras.layers.Layer):
    """The `Dynamics`. The anchors' values are level + cycles(time) + U v, and `Motion` moves v.

    A step lasts 1, unless the model is `timed`: then its action is its time. A step without
    readings only lets time pass, so two such steps equal one as long as both. The mean may
    follow so many `cycles`, whose lengths are the weight `periods`.
    """

    # Adam moves every weight alike, so those that could overfit count for less.
    level_rate = 0.03

    def __init__(self, basis: Basis, timed: bool = False, cycles: int = 0) -> None:
        super().__init__()
        self.timed, self.side, self.columns = timed, basis.size, basis.y_size
        self._basis, self.motion = basis, Motion(basis)
        # Checkpoints know the calibrator by this name.
        self.watcher = Calibrator(self.columns, self.side)
        self.level = self.add_weight((self.columns, self.side, 1), "zeros")
        self.periods = self.add_weight((cycles,), "ones", trainable=False)
        self.shared = self.add_weight((self.columns, 1, 2 * cycles), "zeros")
        self.cycle_pace = self.add_weight((self.columns, 1, 1), "ones", trainable=False)
        self.cycles = self.add_weight((self.columns, self.side, 2 * cycles), "zeros")

    def adapt(
        self, x: np.ndarray, y: np.ndarray, series: np.ndarray, time: np.ndarray, bend: bool = False
    ) -> None:
        """Starts the whole model near the data. The `periods` must be set already.

        With `bend`, a skewed positive column of y gets a scale like a logarithm.
        """
        adapt(self, self._basis, x, y, series, time, bend)

    def initial_state(self, batch: tf.Tensor | int) -> Memory:
        moments = Moments(*(repeat_rows(single(part), batch) for part in self.motion.start()))
        return Memory(moments, self.watcher.initial_state(batch), *[tf.zeros([batch, 1])] * 2)

    def drive(self, context: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        """Each column's code from `GramEncoder`, and the action."""
        return tf.concat([context, tf.tile(double(action)[:, None], [1, self.columns, 1])], -1)

    def step(self, drive: tf.Tensor, z: tf.Tensor, memory: Memory) -> Memory:
        gram, count, action = tf.split(drive, [(self.side + 1) ** 2, 1, -1], -1)
        memory = self.predict(memory, single(action[:, 0]) if self.timed else memory.time + 1)
        gram = tf.reshape(gram, [-1, self.columns, self.side + 1, self.side + 1])
        return tf.cond(
            tf.reduce_any(count > 0),
            lambda: self._condition_on(memory, gram, count),
            lambda: memory,
        )

    def predict(self, memory: Memory, time: tf.Tensor) -> Memory:
        """The memory at a later `time` [B, 1], with no readings in between."""
        dt = memory.begun[..., None]
        if self.timed:
            dt *= (time - memory.time)[..., None]
            message = "action is the time of a step, and must not go back."
            with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(dt >= 0), [message])]):
                dt = tf.identity(dt)
        gains = tf.split(double(self.watcher.noise_gains(memory.calibration))[..., None], 2, -2)
        moments = Moments(*map(double, memory.moments))
        moments = Moments(*map(single, self.motion.predict(moments, double(dt[:, None]), gains)))
        calibration = memory.calibration._replace(age=memory.calibration.age + dt)
        return Memory(moments, calibration, time, tf.ones_like(time))

    def output(self, memory: Memory) -> tf.Tensor:
        """[B, D, K + K^2 + K], by mode: the values' mean and covariance, and the log-inflation."""
        mean = single(self._prior_mean(memory.time)) + memory.moments.v
        covariance = tf.reshape(memory.moments.vv, [-1, self.columns, self.side**2])
        inflation = self._basis.in_modes(
            double(self.watcher.log_inflation(memory.calibration))[..., None]
        )
        return tf.concat([mean[..., 0], covariance, single(inflation[..., 0])], -1)

    def fourier_features(self, time: tf.Tensor) -> tf.Tensor:
        """[B, 1] -> the sine and cosine of each period's phase, [B, 2 x cycles]."""
        angles = single(2 * math.pi * (double(time) / double(self.periods) % 1))
        return tf.concat([tf.sin(angles), tf.cos(angles)], -1)

    def _prior_mean(self, time: tf.Tensor) -> tf.Tensor:
        """The level and the cycles by mode, [B, D, K, 1]."""
        cycles = (
            self.cycle_pace
            * (self.shared + self.cycles)
            * self.fourier_features(time)[:, None, None]
        )
        mean = self.level_rate * self.level + tf.reduce_sum(cycles, -1, keepdims=True)
        return self._basis.in_modes(double(mean))

    def _condition_on(self, memory: Memory, gram: tf.Tensor, count: tf.Tensor) -> Memory:
        """Conditions on readings with precision J and weighted errors c, both over the modes:

        G = (I + J P_vv)^-1,   mean += P_.v G c,   P -= P_.v G J P_v.
        """
        v, u, vv, vu, uu = map(double, memory.moments)
        line = tf.concat([-v - self._prior_mean(memory.time), tf.ones_like(count)[..., None]], -2)
        weighted = gram @ line
        errors, precision = weighted[:, :, :-1], gram[:, :, :-1, :-1]
        inverse = tf.linalg.inv(tf.eye(self.side, dtype=tf.float64) + precision @ vv)
        gain, shift = inverse @ precision, inverse @ errors
        moved, explained, gain_u = vv @ shift, vv @ gain @ vv, gain @ vu
        now = Moments(
            v + moved,
            u + tf.matmul(vu, shift, transpose_a=True),
            _symmetric(vv - explained),
            vu - vv @ gain_u,
            _symmetric(uu - tf.matmul(vu, gain_u, transpose_a=True)),
        )
        mahalanobis = tf.reduce_sum(line * weighted, -2) - tf.reduce_sum(errors * moved, -2)
        modes = double(self._basis.modes)
        corrections = (modes @ moved)[..., 0] ** 2 / (
            tf.reduce_sum(modes @ explained * modes, -1) + 1e-30
        )
        calibration = self.watcher.update(memory.calibration, now, count, mahalanobis, corrections)
        return memory._replace(moments=Moments(*map(single, now)), calibration=calibration)


def _symmetric(matrix: tf.Tensor) -> tf.Tensor:
    return (matrix + tf.linalg.matrix_transpose(matrix)) / 2
