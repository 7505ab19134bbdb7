"""`Clock`s: the time codes by which the baselines, having no transition, tell steps apart."""

import math

import keras
import tensorflow as tf

from snp_tf.layers.lstm import LSTM, LSTMState
from snp_tf.ops.loops import scan
from snp_tf.ops.shapes import sizes


class NoClock(keras.layers.Layer):
    """For models whose dynamics keep the time."""

    code_size = state_size = 0

    def run(self, action: tf.Tensor, state: tf.Tensor) -> tf.Tensor:
        return action[..., :0]


class StepClock(keras.layers.Layer):
    """code_t = first + rate min(t, stop). The state is the code and the number of steps taken."""

    code_size, state_size = 1, 2

    def __init__(self, first: float, rate: float, stop: float = math.inf) -> None:
        super().__init__()
        self.first, self.rate, self.stop = first, rate, stop

    def run(self, action: tf.Tensor, state: tf.Tensor) -> tf.Tensor:
        t = state[:, 1:] + tf.range(sizes(action)[1], dtype=tf.float32)
        return tf.stack([self.first + self.rate * tf.minimum(t, self.stop), t + 1], -1)


class ActionClock(keras.layers.Layer):
    """code_t = LSTM(action_t; code_{t-1})."""

    def __init__(self, action_size: int, code_size: int) -> None:
        super().__init__()
        self.code_size, self.state_size = code_size, 2 * code_size
        self.lstm = LSTM(action_size, code_size)

    def run(self, action: tf.Tensor, state: tf.Tensor) -> tf.Tensor:
        def tick(state: tf.Tensor, now: tf.Tensor) -> tuple:
            state = tf.concat(self.lstm.step(now, LSTMState(*tf.split(state, 2, -1))), -1)
            return state, [state]

        return scan(tick, state, action, outputs=1)[1][0]
