"""The two ConvLSTMs that run over time: forwards for the state, backwards for the posterior."""

import keras
import tensorflow as tf

from snp_tf.layers.conv import append
from snp_tf.layers.conv_lstm import ConvLSTM
from snp_tf.layers.lstm import LSTMState
from snp_tf.ops.loops import scan
from snp_tf.ops.shapes import merge_time, sizes, split_time


class ConvTransition(keras.layers.Layer):
    """The `Dynamics` h_t = ConvLSTM(z_{t-1}, context_t, action_t; h_{t-1}).

    Unless it `reads_context`, one blank channel takes the context's place among the inputs.
    """

    def __init__(
        self,
        side: int,
        input_depth: int,
        z_depth: int,
        depth: int,
        width: int,
        reads_context: bool = True,
    ) -> None:
        super().__init__()
        self.reads_context = reads_context
        self.lstm = ConvLSTM(side, input_depth, z_depth, depth, width)

    def initial_state(self, batch: tf.Tensor | int) -> LSTMState:
        return self.lstm.initial_state(batch)

    def drive(self, context: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        seen = context if self.reads_context else tf.zeros_like(context[..., :1])
        return self.lstm.steady(append(seen, action))

    def step(self, drive: tf.Tensor, z: tf.Tensor, memory: LSTMState) -> LSTMState:
        return self.lstm.step(drive, [z], memory)

    def output(self, memory: LSTMState) -> tf.Tensor:
        return memory.hidden


class BackwardEvidence(keras.layers.Layer):
    """The `Evidence` b_t = ConvLSTM(observed_t, action_t; b_{t+1})."""

    looks_ahead = True

    def __init__(self, side: int, input_depth: int, depth: int, width: int) -> None:
        super().__init__()
        self.lstm = ConvLSTM(side, input_depth, 0, depth, width)
        self.built = True

    def call(self, observed: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        def advance(state: LSTMState, drive: tf.Tensor) -> tuple:
            state = self.lstm.step(drive, [], state)
            return state, [state.hidden]

        drive = self.lstm.steady(append(merge_time(observed), merge_time(action)))
        start = self.lstm.initial_state(sizes(action)[0])
        _, [hidden] = scan(advance, start, tf.reverse(split_time(drive, action), [1]), outputs=1)
        return tf.reverse(hidden, [1])
