"""How much a window's latest readings vary, and in what manner."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from snp_tf.models.seasonal.windows import (
    filled,
    is_known,
    older,
    only_where,
    rounded,
    weighted_means,
)

# So many steps are read, in means with a short, a middling and a long memory.
RECENT = 256
MEMORIES = np.exp(-np.arange(RECENT)[:, None] / [4.0, 20.0, 150.0]) + 1e-6


class Variation(NamedTuple):
    """
    Attributes:
        sizes: [R, S], mean absolute changes over several lags.
        spread: [R], the mean absolute deviation.
        naive_error: [R], that of repeating the last step or cycle, whichever does best.
        manner: [R, F], the shares of readings that are high, at the floor, still, jumpy and rising.
    """

    sizes: tf.Tensor
    spread: tf.Tensor
    naive_error: tf.Tensor
    manner: tf.Tensor


def read_variation(window: tf.Tensor, periods: tf.Tensor, floor: tf.Tensor) -> Variation:
    def changes(values: tf.Tensor, lag: tf.Tensor | int) -> tf.Tensor:
        return older(values, 0, RECENT) - older(values, lag, RECENT)

    recent, steps = older(window, 0, RECENT), changes(window, 1)
    seasonal = [changes(window, cycle) for cycle in tf.unstack(rounded(periods))]
    naive = weighted_means(tf.abs(tf.stack([steps, *seasonal], 1)), MEMORIES)
    deviations = recent - weighted_means(recent, MEMORIES[:, -1:])
    others = [*(changes(window, lag) for lag in (2, 4, 12, 48)), changes(steps, 1)]
    others += [*(changes(change, lag) for change in seasonal for lag in (1, 4)), deviations]
    others = weighted_means(tf.abs(tf.stack(others, 1)), MEMORIES[:, -1:])[..., 0]
    # A window that has been still for long takes its size from the readings before.
    spread, step_size = tf.where(others[:, -1] > 0.02, others[:, -1], 1.0), naive[:, 0, -1]
    error = tf.reduce_min(filled(naive[..., -1], spread[:, None]), -1) + 1e-4 * spread
    shares = [
        tf.tanh(deviations / spread[:, None]),
        only_where(is_known(recent), tf.cast(recent <= floor[:, None] + 1e-6, tf.float32)),
        only_where(is_known(steps), tf.cast(steps == 0, tf.float32)),
        tf.tanh(tf.abs(steps) / (step_size[:, None] + 1e-12) / 2),
        tf.sign(steps),
    ]
    manner = 2 * weighted_means(tf.stack(shares, 1), MEMORIES)
    return Variation(
        sizes=tf.concat([*tf.unstack(naive, axis=1), others[:, :-1], spread[:, None]], -1),
        spread=spread,
        naive_error=tf.where(step_size > 0, error, spread),
        manner=tf.concat(tf.unstack(manner, axis=1), -1),
    )
