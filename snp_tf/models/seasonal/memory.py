"""The seasonal model's encoder and dynamics: a window of the last steps, at fixed places."""

from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from snp_tf.episode import Sets
from snp_tf.models.seasonal.config import SeasonalConfig
from snp_tf.models.seasonal.readout import Readout
from snp_tf.models.seasonal.windows import filled, is_known
from snp_tf.ops.shapes import merge_time, sizes


class Places:
    """Finds points among the fitted places, and among those that came after the fit."""

    def __init__(self, config: SeasonalConfig, readout: Readout) -> None:
        self.size, self.count = config.x_size, config.places + len(config.later_places)
        self._readout = readout
        self._later = np.array(config.later_places, np.float32).reshape(-1, self.size)

    def index(self, x: tf.Tensor) -> tf.Tensor:
        """[N] from x [N, Dx + K], with -1 for any other place."""
        known = tf.concat([tf.cast(self._readout.x, tf.float32), self._later], 0)
        _, code = tf.raw_ops.UniqueV2(x=tf.concat([known, x[:, : self.size]], 0) + 0.0, axis=[0])
        first = tf.math.unsorted_segment_min(tf.range(tf.size(code)), code, tf.size(code))
        index = tf.gather(first, code[self.count :])
        return tf.where(index < self.count, index, -1)


class PlaceEncoder(keras.layers.Layer):
    """An `Encoder`. A set's code [P, 2, D + K] is the sum and the count of each place's values."""

    takes_missing = True

    def __init__(self, config: SeasonalConfig, places: Places) -> None:
        super().__init__()
        self._places, self.embedding_shape = (
            places,
            (places.count, 2, config.y_size + config.inputs),
        )

    def total(self, sets: Sets) -> tf.Tensor:
        x, y, count = map(merge_time, sets)
        (rows, slots, _), places = sizes(y), self._places
        real = merge_time(tf.sequence_mask(count, slots) & tf.reduce_any(is_known(y), -1))
        index = places.index(tf.where(real[:, None], merge_time(x), 0.0))
        message = "context_x has a place that the table had not. Update the run, and export again."
        with tf.control_dependencies(
            [tf.debugging.Assert(tf.reduce_all(~real | (index >= 0)), [message])]
        ):
            cell = tf.where(real, tf.repeat(tf.range(rows), slots) * places.count + index, -1)
        values = merge_time(tf.concat([y, x[..., places.size :]], -1))
        values = tf.stack([filled(values), tf.cast(is_known(values), tf.float32)], 1)
        totals = tf.math.unsorted_segment_sum(values, cell, rows * places.count)
        return tf.reshape(totals, [rows, *self.embedding_shape])

    def pool(self, total: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
        return total


class Memory(NamedTuple):
    """`codes` [B, L, P x 2 x (D + K)] end at the whole tick `origin`, the last that had a reading.

    `time` is that of the last step, and `begun` is 1 after the first. These three are [B, 1].
    """

    codes: tf.Tensor
    origin: tf.Tensor
    time: tf.Tensor
    begun: tf.Tensor


class Window(keras.layers.Layer):
    """The `Dynamics`. A step without readings only lets time pass, so the window stays."""

    timed = True

    def __init__(self, length: int, code_shape: tuple[int, ...]) -> None:
        super().__init__()
        self.length, self._code_shape, self._size = length, code_shape, int(np.prod(code_shape))

    def initial_state(self, batch: tf.Tensor | int) -> Memory:
        return Memory(tf.zeros([batch, self.length, self._size]), *[tf.zeros([batch, 1])] * 3)

    def drive(self, context: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        return tf.concat([tf.reshape(context, [-1, self._size]), action], -1)

    def predict(self, memory: Memory, time: tf.Tensor) -> Memory:
        onwards = tf.reduce_all((time >= memory.time) | (memory.begun == 0))
        message = "action is the time of a step, and must not go back."
        with tf.control_dependencies([tf.debugging.Assert(onwards, [message])]):
            return memory._replace(time=tf.identity(time), begun=tf.ones_like(time))

    def step(self, drive: tf.Tensor, z: tf.Tensor, memory: Memory) -> Memory:
        code, memory = drive[:, None, :-1], self.predict(memory, drive[:, -1:])
        origin = tf.where(tf.reduce_any(code != 0, -1), tf.floor(memory.time + 0.5), memory.origin)
        shift = tf.cast(tf.clip_by_value(origin - memory.origin, 0, self.length), tf.int32)
        rows = tf.minimum(tf.range(self.length) + shift, self.length)
        codes = tf.gather(tf.pad(memory.codes, [[0, 0], [0, 1], [0, 0]]), rows, batch_dims=1)
        codes = tf.concat([codes[:, :-1], codes[:, -1:] + code], 1)
        return memory._replace(codes=tf.ensure_shape(codes, memory.codes.shape), origin=origin)

    def output(self, memory: Memory) -> tf.Tensor:
        """The whole window, its origin, and the whole ticks since."""
        lead = tf.clip_by_value(tf.floor(memory.time + 0.5) - memory.origin, 0, 2**24)
        codes = tf.reshape(memory.codes, [-1, self.length * self._size])
        return tf.concat([codes, memory.origin, lead], -1)

    def unpack(self, h: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The mean values [S x L, P, D + K] with NaN for none, the origins and the leads [S]."""
        total, count = tf.unstack(tf.reshape(h[:, :-2], [-1, *self._code_shape]), 2, 2)
        return total / count, h[:, -2], tf.cast(h[:, -1], tf.int32)
