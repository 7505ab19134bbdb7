"""Reads one channel's own past, by lag and by phase.

The result is a set of candidate forecasts, among which the network attends, and statistics that
say how far each can be trusted.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from snp_tf.models.seasonal import analogues, windows
from snp_tf.models.seasonal.analogues import Analogues, read_analogues
from snp_tf.models.seasonal.profiles import read_profiles
from snp_tf.models.seasonal.variation import Variation, read_variation
from snp_tf.models.seasonal.windows import SpanMeans, each_lead, filled, rounded

# The cycles that are read by lag. An empty slot gets a period that no window holds.
CYCLES, _NEVER = 2, 1e5
_LAGS, _SPANS, _LEVELS = 8, (2, 4, 8, 16, 32, 64, 128, 256, 4096), (0.1, 0.5, 0.9)


class Past(NamedTuple):
    """What a window says about H leads, in the window's units. NaN marks what it cannot say.

    Attributes:
        candidates: [R, H, C] forecasts.
        centre, error: [R, H], a first forecast and the size of its usual error.
        sizes: [R, H, S] errors and variations.
        ratios: [R, H, F] numbers without units.
        latest: [R], the latest reading.
    """

    candidates: tf.Tensor
    centre: tf.Tensor
    error: tf.Tensor
    sizes: tf.Tensor
    ratios: tf.Tensor
    latest: tf.Tensor


def read_past(window: tf.Tensor, lead: tf.Tensor, periods: tf.Tensor, floor: tf.Tensor) -> Past:
    """From a float64 `window` [R, L] of about unit size, for `lead` [R, H] steps after it.

    Args:
        periods: [CYCLES], in steps. 0 leaves a slot empty.
        floor: [R], the value below which the readings never go, or NaN.
    """
    means, window = SpanMeans(window), tf.cast(window, tf.float32)
    cycles = tf.where(periods > 0, periods, _NEVER)
    variation = read_variation(window, cycles, floor)
    adjusted, adjusted_sizes = read_profiles(window, means, lead, cycles)
    # From here on, leads count from the channel's own latest reading.
    lead = tf.maximum(lead + means.gap[:, None], 1)
    steps, (short, long) = tf.cast(lead, tf.float32), tf.unstack(cycles, CYCLES)
    # The third set of analogues follows no cycle. They lie one lead apart, and so measure drift.
    spacings = [(short[None, None], 3.0), (long[None, None], short), (tf.maximum(steps, 2), 3.0)]
    first, second, plain = sets = [read_analogues(means, lead, *pair, floor) for pair in spacings]

    lags = means(tf.range(_LAGS)[None], 1)
    levels = means(tf.zeros([1, 1], tf.int32), tf.constant(_SPANS))
    typical = [windows.quantiles(window[:, : 48 * stride : stride], _LEVELS) for stride in (1, 11)]
    # The short cycle's shape, with the change of level that the long one brings.
    both = first.steady[..., analogues.BY_CYCLE] + second.steady[..., analogues.AROUND]
    both -= means(tf.zeros([1, 1], tf.int32), rounded(short))
    candidates = [each_lead(tf.concat([lags, levels, *typical], -1), lead), adjusted, plain.steady]
    candidates += [both[..., None], first.candidates, second.candidates]
    centre, error, errors = _first_forecast(sets, variation, levels[:, 1])

    extent, gap = (tf.cast(part, tf.float32)[:, None] for part in (means.extent, means.gap))
    history = [variation.manner, 2 * tf.exp(-extent / [6.0, 20.0]), tf.math.log1p(gap)]
    history.append(tf.math.log1p(periods) / 3 * tf.ones_like(gap))
    timing = [tf.math.log(steps) / 2 - 1, 1 / steps]
    for period in tf.unstack(periods, CYCLES):
        turns = tf.math.divide_no_nan(steps, period)
        timing += [tf.math.log1p(turns), tf.cos(2 * np.pi * turns) - 1]
    timing += [tf.math.log1p(one.count[..., 0]) / 2 for one in sets]
    return Past(
        candidates=tf.concat(candidates, -1),
        centre=centre,
        error=error,
        sizes=tf.concat([each_lead(variation.sizes, lead), errors, adjusted_sizes], -1),
        ratios=tf.concat([each_lead(tf.concat(history, -1), lead), tf.stack(timing, -1)], -1),
        latest=lags[:, 0],
    )


def _first_forecast(
    sets: list[Analogues], variation: Variation, level: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The steady candidates weighted by their errors [R, H], its own error, and theirs [R, H, A].

    Without any analogue it is `level` [R].
    """
    _, steady, errors, count = (tf.concat(parts, -1) for parts in zip(*sets, strict=True))
    spread, naive = variation.spread[:, None, None], variation.naive_error[:, None]
    # With few analogues, an error is drawn towards the window's spread.
    errors = (errors * count + 0.25 * spread * tf.exp(2.0 - count)) / (count + 0.25)
    errors += 0.1 * naive[..., None]
    trust = tf.nn.softmax(filled(-4 * tf.math.log(errors + 1e-20), -1e4))
    centre = tf.reduce_sum(trust * filled(steady, level[:, None, None]), -1)
    return centre, 0.8 * tf.reduce_sum(trust * filled(errors, spread), -1) + 0.2 * naive, errors
