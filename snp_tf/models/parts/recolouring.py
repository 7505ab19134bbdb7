"""Changes of colour while a part is unseen, as a discrete choice among learned colours.

From a part's colour, a network gives the rate r at which it changes, and the odds of each new one.
After n unseen steps it has changed with the chance 1 - exp(-r n). The noise that decides is kept
until the part is seen again, so a sample changes once, at a random step, and does not flicker.
"""

import keras
import tensorflow as tf

from snp_tf.models.parts.network import Network
from snp_tf.models.parts.state import Parts
from snp_tf.ops import small

COLOURS, _TOLERANCE = 12, 0.1
# The filter sometimes swaps two parts, which looks like a change. So slower rates are not drawn.
_LEAST_RATE = 0.02
# Were a change to the same colour allowed, any rate would fit, and true changes would come at once.
_LEAST_CHANGE = 0.3


class Recolouring(keras.layers.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.colours = self.add_weight((COLOURS, 3), keras.initializers.RandomUniform(0, 1))
        self.odds = Network(3, 32, 1 + COLOURS, gain=0.1)
        self.built = True

    def sample(self, parts: Parts, unseen_for: tf.Tensor, noise: tf.Tensor) -> Parts:
        """After `unseen_for` [..., K, 1] steps. `noise` [..., K, 3] is standard normal."""
        colour, pattern = tf.split(parts.paint, [3, -1], -1)
        rate, logits = self._rate_and_logits(colour)
        new = choose(self.colours.value, logits, noise[..., 1:2])
        changed = (rate > _LEAST_RATE) & (_uniform(noise[..., :1]) > tf.exp(-rate * unseen_for))
        return parts._replace(paint=tf.concat([tf.where(changed, new, colour), pattern], -1))

    def log_likelihood(self, parts: Parts, unseen_for: tf.Tensor, later: Parts) -> tf.Tensor:
        """Of the colours that parts turn out to have `later`, up to a constant, [..., K]."""
        colour, found = tf.stop_gradient(parts.paint[..., :3]), later.paint[..., :3]
        rate, logits = self._rate_and_logits(colour)
        kept = log_fit(found - colour)[..., None] - rate * unseen_for
        changed = tf.math.log(1e-6 - tf.math.expm1(-rate * unseen_for)) + tf.nn.log_softmax(logits)
        changed += log_fit(found[..., None, :] - self.colours.value)
        return tf.reduce_logsumexp(tf.concat([kept, changed], -1), -1)

    def _rate_and_logits(self, colour: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        rate, logits = tf.split(2 * self.odds(4 * colour - 2), [1, COLOURS], -1)
        distance = tf.norm(colour[..., None, :] - self.colours.value, axis=-1)
        return tf.sigmoid(rate - 4), tf.where(distance < _LEAST_CHANGE, -1e4, logits)


def choose(colours: tf.Tensor, logits: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """One of `colours` [C, 3], by `logits` [..., C] and standard normal `noise` [..., 1]."""
    passed = tf.cumsum(small.softmax(logits), -1)[..., :-1] < _uniform(noise)
    return tf.gather(colours, tf.reduce_sum(tf.cast(passed, tf.int32), -1))


def log_fit(gap: tf.Tensor) -> tf.Tensor:
    """Student's log density of differences in colour [..., 3], up to a constant."""
    return -3 * tf.math.log1p(tf.reduce_sum(tf.square(gap), -1) / _TOLERANCE**2)


def _uniform(noise: tf.Tensor) -> tf.Tensor:
    return 0.5 * tf.math.erfc(noise / 2**0.5)
