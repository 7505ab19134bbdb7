"""The head that predicts a step's reward, and whether the episode ends with it."""

from collections.abc import Callable

import keras
import tensorflow as tf

from snp_tf.episode import Outcome
from snp_tf.layers.dense import Dense, Hidden
from snp_tf.ops.shapes import sizes

_MAP_SIDE = 4
# Ends are rare, and a fresh head that expected them would see no future to plan for.
_FIRST_END_LOGIT = -4.0


def summarise(h: tf.Tensor, z: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
    """Any model's scenes [S, ...] as vectors [S, D]. Maps are pooled, and large numbers tamed."""
    rows = []
    for part in h, z, time:
        if len(part.shape) == 4 and (stride := part.shape[1] // _MAP_SIDE) > 1:
            part = tf.nn.avg_pool2d(part, stride, stride, "SAME")
        rows.append(tf.reshape(part, [sizes(part)[0], part.shape[1:].num_elements()]))
    return tf.asinh(tf.concat(rows, -1))


class Outcomes(keras.layers.Layer):
    """(reward / reward_size, logit of the end) = mlp(read(h, z, the clock's state)).

    Args:
        reward_size: the largest reward's magnitude.
        read: makes vectors of `depth_in` numbers from scenes.
    """

    def __init__(
        self, depth_in: int, width: int, reward_size: float, read: Callable = summarise
    ) -> None:
        super().__init__()
        self.read = read
        self.hidden, self.last = Hidden(depth_in, width, 2), Dense(width, 2, gain=1e-3)
        self.last.bias.assign([0.0, _FIRST_END_LOGIT])
        size = keras.initializers.Constant(reward_size)
        self.reward_size = self.add_weight((), size, trainable=False)
        self.built = True

    def call(self, features: tf.Tensor) -> Outcome:
        """The expected reward, and the chance of an end."""
        reward, end_logit = self._heads(features)
        return Outcome(self.reward_size * reward, tf.sigmoid(end_logit))

    def errors(self, features: tf.Tensor, truth: Outcome) -> Outcome:
        """The squared error of the scaled reward and the cross-entropy of the end, each [S]."""
        reward, end_logit = self._heads(features)
        return Outcome(
            tf.square(reward - truth.reward / self.reward_size),
            tf.nn.sigmoid_cross_entropy_with_logits(truth.end, end_logit),
        )

    def _heads(self, features: tf.Tensor) -> list[tf.Tensor]:
        return tf.unstack(self.last(self.hidden(features)), 2, axis=-1)
