"""The LSTM's update, and the cell for vectors."""

from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from snp_tf.layers.dense import Dense


class LSTMState(NamedTuple):
    hidden: tf.Tensor
    cell: tf.Tensor


def update(gates: tf.Tensor, cell: tf.Tensor | float, axis: int = -1) -> LSTMState:
    """c' = sigmoid(f) c + sigmoid(i) tanh(u) and h' = sigmoid(o) tanh(c'), from (i, f, o, u)."""
    input_gate, forget_gate, output_gate, candidate = tf.split(gates, 4, axis)
    cell = tf.sigmoid(forget_gate) * cell + tf.sigmoid(input_gate) * tf.tanh(candidate)
    return LSTMState(tf.sigmoid(output_gate) * tf.tanh(cell), cell)


def unit_forget_bias(depth: int) -> np.ndarray:
    """A first bias for the gates, under which the cell is mostly kept."""
    return np.repeat([0.0, 1.0, 0.0, 0.0], depth)


class LSTM(keras.layers.Layer):
    """Inputs [B, depth_in], and a state of two [B, depth] tensors that starts at zero."""

    def __init__(self, depth_in: int, depth: int, rate_scale: float = 1.0) -> None:
        super().__init__()
        self.depth, self.gates = (
            depth,
            Dense(depth_in + depth, 4 * depth, gain=1, rate_scale=rate_scale),
        )
        self.gates.bias.assign(unit_forget_bias(depth))

    def initial_state(self, batch: tf.Tensor | int) -> LSTMState:
        return LSTMState(tf.zeros([batch, self.depth]), tf.zeros([batch, self.depth]))

    def step(self, inputs: tf.Tensor, state: LSTMState) -> LSTMState:
        return update(self.gates(tf.concat([inputs, state.hidden], -1)), state.cell)
