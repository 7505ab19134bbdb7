"""The convolutional LSTM, split so that inputs which stay the same are convolved only once."""

from collections.abc import Callable

import keras
import tensorflow as tf

from snp_tf.layers.conv import Conv
from snp_tf.layers.lstm import LSTMState, unit_forget_bias, update
from snp_tf.ops.shapes import repeat_rows


class ConvLSTM(keras.layers.Layer):
    """gates = steady(inputs known beforehand) + recurrent(inputs of this step, hidden).

    A convolution of concatenated maps is a sum of convolutions, so this is the usual cell. Callers
    run `steady` outside their loop and pass its result to `step` as the drive.
    """

    def __init__(
        self,
        side: int,
        steady_depth: int,
        step_depth: int,
        depth: int,
        width: int,
        learned_start: bool = True,
        in_bulk: bool = False,
    ) -> None:
        super().__init__()
        self.steady = Conv(side, steady_depth, 4 * depth, width, gain=1)
        self.recurrent = Conv(
            side, step_depth + depth, 4 * depth, width, use_bias=False, gain=1, in_bulk=in_bulk
        )
        self.steady.bias.assign(unit_forget_bias(depth))
        if learned_start:
            self.start_hidden = self.add_weight((1, side, side, depth), "zeros")
            self.start_cell = self.add_weight((1, side, side, depth), "zeros")

    def initial_state(self, batch: tf.Tensor | int) -> LSTMState:
        """The learned start, [batch, side, side, depth]."""
        return LSTMState(repeat_rows(self.start_hidden, batch), repeat_rows(self.start_cell, batch))

    def feedback(self, inputs: list[tf.Tensor], state: LSTMState) -> tf.Tensor:
        """The share of the gates that depends on earlier steps."""
        return self.recurrent(tf.concat([*inputs, state.hidden], -1))

    def step(self, drive: tf.Tensor, inputs: list[tf.Tensor], state: LSTMState) -> LSTMState:
        return update(drive + self.feedback(inputs, state), state.cell)

    def stepper(self, drive: tf.Tensor) -> Callable[[list[tf.Tensor], LSTMState], LSTMState]:
        """`step` under one drive. Its calls, in one loop body, share the work of a gradient."""
        recurrent = self.recurrent.repeatable()
        return lambda inputs, state: update(
            drive + recurrent(tf.concat([*inputs, state.hidden], -1)), state.cell
        )
