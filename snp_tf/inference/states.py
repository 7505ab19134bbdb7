"""A `Belief` as one float32 vector a row, which a client can hold, store and send back."""

import zlib

import tensorflow as tf

from snp_tf.inference.guards import require
from snp_tf.ops.shapes import sizes
from snp_tf.process import Process
from snp_tf.rollout import Belief, begin
from snp_tf.saving.weights import named_weights
from snp_tf.support.settings import LARGEST_INTEGER

# The seed, the steps taken and the model's fingerprint, in halves that float32 and JSON keep exact.
_HALVES = 8


class States:
    """Packs and unpacks the states of one model, [B, size].

    A state ends with a fingerprint of the weights. To a retrained model of the same size it would
    mean something else, and a server swaps versions under its clients.
    """

    def __init__(self, model: Process) -> None:
        self._layout = begin(model, tf.zeros([1, 2], tf.int32))[:2]
        self._widths = [part.shape.num_elements() for part in tf.nest.flatten(self._layout)]
        self.size = sum(self._widths) + _HALVES
        checksum = 0
        for _, weight in sorted(named_weights(model).items()):
            checksum = zlib.crc32(weight.numpy().tobytes(), checksum)
        self.fingerprint = checksum & LARGEST_INTEGER

    def pack(self, belief: Belief) -> tf.Tensor:
        rows, steps = sizes(belief.seed)[0], belief.steps[:, None]
        integers = tf.concat([belief.seed, steps, tf.fill([rows, 1], self.fingerprint)], 1)
        parts = [*tf.nest.flatten(belief[:2]), tf.cast(tf.bitcast(integers, tf.uint16), tf.float32)]
        widths = [*self._widths, _HALVES]
        return tf.concat([tf.reshape(p, [rows, w]) for p, w in zip(parts, widths, strict=True)], 1)

    def unpack(self, packed: tf.Tensor) -> Belief:
        """Refuses a state that is damaged or is another model's."""
        rows = sizes(packed)[0]
        *parts, stored = tf.split(packed, [*self._widths, _HALVES], 1)
        halves = tf.cast(tf.clip_by_value(stored, 0, 2**16 - 1), tf.uint16)
        integers = tf.bitcast(tf.reshape(halves, [rows, _HALVES // 2, 2]), tf.int32)
        seed, steps, fingerprint = integers[:, :2], integers[:, 2], integers[:, 3]
        whole = tf.reduce_all(tf.cast(halves, tf.float32) == stored, 1)
        counted = (steps >= 0) & (steps < LARGEST_INTEGER)
        intact = require(whole & counted, "state is damaged. Send it back as it was given.")
        with tf.control_dependencies([intact]):
            message = "state was not made by this version of the model. Start the stream again."
            ours = require(fingerprint == self.fingerprint, message)
        with tf.control_dependencies([ours]):
            shaped = [
                tf.reshape(part, [rows, *like.shape[1:]])
                for part, like in zip(parts, tf.nest.flatten(self._layout), strict=True)
            ]
            state, clock = tf.nest.pack_sequence_as(self._layout, shaped)
            return Belief(state, clock, tf.identity(seed), tf.identity(steps))
