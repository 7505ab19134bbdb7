"""Takes wild readings and lasting shifts out of float64 windows [R, L].

Both are told by a jump that is several times the window's large steps.
"""

import numpy as np
import tensorflow as tf

from snp_tf.models.seasonal.windows import count_known, filled, known_mean, only_where

_JUMP_FACTOR = 4.0
# The rank of a large step. It lies beyond the two steps that each of three wild readings makes.
_LARGE_RANK = 7
# So many readings at a new level show that it lasts.
_CONFIRMING = 3


def without_wild(window: tf.Tensor) -> tf.Tensor:
    """Drops each reading that is a jump away from all of the two before it and the two after it.

    So the first reading at a new level is doubted until the next one confirms it.
    """
    steps = {lag: _steps(window, lag) for lag in (1, 2)}
    one, two = (
        tf.pad(filled(step, np.inf), [[0, 0], [lag, lag]], constant_values=np.inf)
        for lag, step in steps.items()
    )
    nearest = tf.minimum(tf.minimum(one[:, 1:], one[:, :-1]), tf.minimum(two[:, 2:], two[:, :-2]))
    return only_where((nearest <= _least_jump(steps[1])) | (nearest == np.inf), window)


def without_shift(window: tf.Tensor, bounded: tf.Tensor) -> tf.Tensor:
    """Moves the readings before the largest jump to the new level, if that has lasted.

    The cycles of the past then carry on at the new level. A burst that fades, or a return to an
    old level, is left as it is. So is a window that is `bounded` [R] and would pass below 0.
    """
    steps = _steps(window, 1)
    at = tf.argmax(filled(steps), 1, tf.int32)[:, None]
    jump = tf.gather(window, at, batch_dims=1) - tf.gather(window, at + 1, batch_dims=1)
    ages = tf.range(tf.shape(window)[1])
    before = only_where(ages > at, window)
    level = known_mean(before)[:, None]
    slack = 0.25 * tf.abs(jump) + 1.5 * known_mean(tf.abs(before - level))[:, None]
    lasted = (at + 1 >= _CONFIRMING) & (tf.abs(jump) > tf.cast(_least_jump(steps), tf.float64))
    for later in (window[:, :_CONFIRMING], only_where(ages <= at, window)):
        lasted &= tf.abs(known_mean(later)[:, None] - level - jump) < tf.minimum(
            slack, 0.5 * tf.abs(jump)
        )
    lasted &= ~(bounded & tf.reduce_any(filled(before + jump) < 0, 1))[:, None]
    return tf.where(lasted & (ages > at), window + jump, window)


def _steps(window: tf.Tensor, lag: int) -> tf.Tensor:
    return tf.cast(tf.abs(window[:, lag:] - window[:, :-lag]), tf.float32)


def _least_jump(steps: tf.Tensor) -> tf.Tensor:
    """[R, 1]. A window that has hardly ever moved has no jumps."""
    largest = tf.math.top_k(filled(steps), _LARGE_RANK).values
    rank = tf.minimum(2 + tf.cast(count_known(steps), tf.int32) // 16, _LARGE_RANK - 1)
    large = tf.gather(largest, rank[:, None], batch_dims=1)
    return tf.where(large > 0, _JUMP_FACTOR * large, np.inf)
