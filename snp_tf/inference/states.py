"""A `Belief` as one float32 vector a row, which a client can hold, store and send back.

    [memory, z and clock ..., seed (4), steps (2), checksum, fingerprint]

The seed and the number of steps are int32s in 16-bit halves, which float32 and JSON keep exact.
The fingerprint is that of the weights: to a retrained model of the same size a state would mean
something else, and a server swaps versions under its clients. It is stored as a negative number.
In the states of export format 1, the last two numbers are the halves of the fingerprint instead.
"""

import zlib

import numpy as np
import tensorflow as tf

from snp_tf.inference.guards import require
from snp_tf.ops.shapes import sizes
from snp_tf.process import Process
from snp_tf.rollout import Belief, begin
from snp_tf.saving.weights import named_weights
from snp_tf.support.settings import LARGEST_INTEGER

_HALVES = 6


class States:
    """Packs and unpacks the states of one model, [B, size]."""

    def __init__(self, model: Process) -> None:
        self._layout = begin(model, tf.zeros([1, 2], tf.int32))[:2]
        self._widths = [part.shape.num_elements() for part in tf.nest.flatten(self._layout)]
        self.size = sum(self._widths) + _HALVES + 2
        crc = 0
        for _, weight in sorted(named_weights(model).items()):
            crc = zlib.crc32(weight.numpy().tobytes(), crc)
        self._fingerprint = -1.0 - crc % 2**24
        self._format_1_ending = [float(crc % 2**16), float(crc // 2**16 % 2**15)]
        # NumPy promises that RandomState's numbers never change. As a variable, an export holds
        # them once, and not in each graph.
        rng, count = np.random.RandomState(0), self.size - 2
        weights = rng.uniform(0.5, 1.5, count) * rng.choice([-1, 1], count) / count**0.5
        self._checksum_weights = tf.Variable(weights / 2**23, trainable=False)

    def pack(self, belief: Belief) -> tf.Tensor:
        rows = sizes(belief.seed)[0]
        integers = tf.concat([belief.seed, belief.steps[:, None]], 1)
        parts = [*tf.nest.flatten(belief[:2]), tf.cast(tf.bitcast(integers, tf.uint16), tf.float32)]
        widths = [*self._widths, _HALVES]
        body = tf.concat([tf.reshape(p, [rows, w]) for p, w in zip(parts, widths, strict=True)], 1)
        ending = [self._checksum(body)[:, None], tf.fill([rows, 1], self._fingerprint)]
        return tf.concat([body, *ending], 1)

    def unpack(self, packed: tf.Tensor) -> Belief:
        """Refuses a state that is damaged or is another model's."""
        rows, body, ending = sizes(packed)[0], packed[:, :-2], packed[:, -2:]
        *parts, stored = tf.split(body, [*self._widths, _HALVES], 1)
        halves = tf.cast(tf.clip_by_value(stored, 0, 2**16 - 1), tf.uint16)
        integers = tf.bitcast(tf.reshape(halves, [rows, _HALVES // 2, 2]), tf.int32)
        seed, steps = integers[:, :2], integers[:, 2]

        format_1 = tf.reduce_all(ending == self._format_1_ending, 1)
        message = "state was not made by this version of the model. Start the stream again."
        ours = require(format_1 | (ending[:, 1] == self._fingerprint), message)
        # Another machine may add in another order, and so round the sum to a neighbouring float32.
        checksum = self._checksum(body)
        whole = format_1 | (abs(checksum - ending[:, 0]) <= 2**-22 * abs(checksum) + 1e-12)
        whole &= tf.reduce_all(tf.cast(halves, tf.float32) == stored, 1)
        whole &= (steps >= 0) & (steps < LARGEST_INTEGER)
        with tf.control_dependencies([ours]):
            intact = require(whole, "state is damaged. Send it back as it was given.")
        with tf.control_dependencies([intact]):
            shaped = [
                tf.reshape(part, [rows, *like.shape[1:]])
                for part, like in zip(parts, tf.nest.flatten(self._layout), strict=True)
            ]
            state, clock = tf.nest.pack_sequence_as(self._layout, shaped)
            return Belief(state, clock, tf.identity(seed), tf.identity(steps))

    def _checksum(self, body: tf.Tensor) -> tf.Tensor:
        """[B]: a randomly weighted sum of sign(v) log2(1 + |v|) over the row's numbers v.

        Unlike a hash it is continuous, so states that differ by rounding still compare as close.
        The logarithm keeps large numbers from hiding small ones. It is read off the float's bits,
        which is fast and gives the same value on every machine.
        """
        logs = tf.bitcast(abs(body) + 1, tf.int32) - tf.bitcast(1.0, tf.int32)
        signed = tf.cast(tf.where(body < 0, -logs, logs), tf.float64)
        return tf.cast(tf.linalg.matvec(signed, self._checksum_weights), tf.float32)
