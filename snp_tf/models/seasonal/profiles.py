"""A window's seasonal shape, as a Fourier series from which the noise has been filtered.

Analogues see a few cycles, one phase at a time. A profile pools all the window's cycles and
neighbouring phases, so it is the better forecast where readings are noisy.
"""

import numpy as np
import tensorflow as tf

from snp_tf.models.seasonal.variation import MEMORIES, RECENT
from snp_tf.models.seasonal.windows import (
    SpanMeans,
    each_lead,
    filled,
    is_known,
    older,
    rounded,
    weighted_means,
)

# In steps, of the means that give a level to add a profile to.
_LEVEL_MEMORIES = (0.3, 1.5, 4.0, 10.0, 30.0, 100.0, 500.0)


def read_profiles(
    window: tf.Tensor, means: SpanMeans, lead: tf.Tensor, periods: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Candidates [R, H, C] that add one profile, or both, to the level of the readings without
    them; and the sizes [R, H, S] of the profiles and of what they leave."""
    ages = tf.range(means.length, dtype=tf.float32)[:, None]
    memories = tf.exp(-ages / _LEVEL_MEMORIES) + 1e-20
    short, long = tf.unstack(periods, 2)
    first, second = Harmonics(means, lead, short, 24, 0.96), Harmonics(means, lead, long, 36, 0.9)
    rest, ahead, candidates, shapes = window, 0.0, [], []
    for harmonics, period in [(first, short), (second, long)]:
        shape, more = harmonics.profile(rest - means.trend(rounded(period)))
        rest, ahead = rest - shape, ahead + more
        candidates.append(weighted_means(rest, memories)[:, None] + ahead[..., None])
        shapes.append(older(shape, 0, RECENT))

    # The noise has a profile too: a road is calm at night.
    jitter = tf.abs(rest - older(rest, 1, means.length))
    usual = weighted_means(jitter, memories[:, -1:])
    at_target = tf.nn.relu(usual + first.profile(jitter - usual)[1])
    changes = [older(rest, 0, RECENT) - older(rest, lag, RECENT) for lag in (1, 2, 5, 12, 30, 80)]
    sizes = weighted_means(tf.abs(tf.stack([*changes, *shapes], 1)), MEMORIES[:, 1:])
    sizes = each_lead(tf.concat(tf.unstack(sizes, axis=1), -1), lead)
    return tf.concat(candidates, -1), tf.concat([sizes, at_target[..., None]], -1)


class Harmonics:
    """The first `count` harmonics of a `period`, over the windows of `means`.

    Each older cycle counts `forgetting` times as much as the one after it.
    """

    def __init__(
        self, means: SpanMeans, lead: tf.Tensor, period: tf.Tensor, count: int, forgetting: float
    ) -> None:
        ages, order = tf.range(means.length, dtype=tf.float32), np.arange(1.0, count + 1)
        # At half the period a harmonic has no sine, and beyond it there is none.
        self._sizes = 1 + tf.sign(period / 2 - order)
        self._past, self._between = (_waves(ages / period, order + k) for k in (0, 0.5))
        self._ahead = _waves(-tf.cast(lead, tf.float32) / period, order)
        gap, extent = (tf.cast(part, tf.float32)[:, None] for part in (means.gap, means.extent))
        # Harmonics are orthogonal only over whole cycles.
        cycle, self._cycles = (
            tf.floor((ages - gap + 0.5) / period),
            tf.floor((extent + 0.5) / period),
        )
        self._weights = tf.where(cycle < self._cycles, tf.exp(np.log(forgetting) * cycle), 0.0)
        nearby = np.exp(-0.5 * ((order - order[:, None]) / (0.7 + 0.15 * order)) ** 2)
        nearby = nearby * self._sizes[:, None] + 1e-9
        self._smoothing = nearby / tf.reduce_sum(nearby, 0)

    def profile(self, deviations: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """From `deviations` [R, L] about a trend, the shape in the window [R, L] and ahead [R, H].

        A harmonic of power P keeps the share 1 - N / P, where N is the power of what is left at
        the frequencies between the harmonics.
        """
        weights = tf.where(is_known(deviations), self._weights, 0.0)
        weights /= tf.reduce_sum(weights, 1, keepdims=True) + 1e-9
        deviations, sizes = filled(deviations), tf.tile(self._sizes, [2])
        terms = (weights * deviations) @ self._past * sizes
        left = deviations - tf.matmul(terms, self._past, transpose_b=True)
        noise = _power((weights * left) @ self._between * sizes) @ self._smoothing
        power = 0.5 * _power(terms) + 0.5 * _power(terms) @ self._smoothing
        kept = tf.where(self._cycles > 1, tf.nn.relu(1 - noise / (power + 1e-20)), 0.0)
        terms *= tf.tile(kept, [1, 2])
        return tf.matmul(terms, self._past, transpose_b=True), tf.linalg.matvec(self._ahead, terms)


def _waves(turns: tf.Tensor, order: np.ndarray) -> tf.Tensor:
    angles = (turns % 2)[..., None] * (2 * np.pi * order)
    return tf.concat([tf.cos(angles), tf.sin(angles)], -1)


def _power(terms: tf.Tensor) -> tf.Tensor:
    return tf.add(*tf.split(terms**2, 2, -1))
