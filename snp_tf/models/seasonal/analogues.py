"""Forecasts by analogy with the origins that lie whole periods back.

Their outcomes at the same lead are known. Analogue k proposes

    level now + (outcome_k - level at origin k),

for levels that are means over several spans, and for no level at all. How much the analogues
disagree says how far that kind of proposal can be trusted at this place, phase and lead.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from snp_tf.models.seasonal.windows import (
    SpanMeans,
    count_known,
    filled,
    is_known,
    known_mean,
    only_where,
    rounded,
    weighted_means,
)

COUNT = 12
# The kinds of proposal. The first five take no level, or that of 1 step, of the inner span, of a
# quarter of the cycle, and of the cycle. The last two smooth the outcome, over nearby phases and
# over the inner span.
KINDS, BY_CYCLE, AROUND = 7, 4, 6
# How fast older analogues are forgotten, in three means of them.
_FORGETTING = np.array([0.02, 0.6, 0.92]) ** np.arange(COUNT)[:, None]


class Analogues(NamedTuple):
    """`steady` [R, H, KINDS] are the `candidates` that forget slowest. Each has the mean absolute
    `errors` of `count` analogues."""

    candidates: tf.Tensor
    steady: tf.Tensor
    errors: tf.Tensor
    count: tf.Tensor


def read_analogues(
    means: SpanMeans, lead: tf.Tensor, period: tf.Tensor, inner: tf.Tensor, floor: tf.Tensor
) -> Analogues:
    """For a `period` [R, H] or [1, 1]. A mean over `inner` steps is free of any shorter cycle."""
    turns = tf.math.ceil(tf.cast(lead, tf.float32) / period)[..., None] + np.arange(COUNT)
    origin = rounded(tf.minimum(turns * period[..., None], 1e8))[..., None]
    cycle, inner = rounded(period)[..., None, None], rounded(inner)
    quarter, ones = tf.maximum(cycle // (4 * inner), 2) * inner, tf.ones_like(cycle)
    spans = tf.concat([ones, inner * ones, quarter, cycle], -1)
    now, then = means(tf.zeros_like(cycle), spans), means(origin, spans)
    # A mean over a part of a cycle would hold some of the cycle's shape.
    then = only_where(origin + spans * 9 // 10 <= means.extent[:, None, None, None], then)
    target = origin - lead[..., None, None]
    reach = tf.minimum(tf.maximum(cycle // 32, 1), target)
    outcome, smoothed = means(target, 1), means(target - reach, 2 * reach + 1)
    around, shifts = means(tf.maximum(target - inner // 2, 0), inner), now - then

    proposals = [outcome, outcome + shifts, smoothed + shifts[..., 3:], around + shifts[..., 1:2]]
    proposals = tf.linalg.matrix_transpose(tf.concat(proposals, -1))
    averages = tf.unstack(weighted_means(proposals, _FORGETTING), axis=-1)
    steady, count = averages[-1], count_known(proposals)
    misses = tf.abs(proposals - steady[..., None])
    errors = weighted_means(misses, _FORGETTING[:, -1:])[..., 0]

    outcome, slack = outcome[..., 0], 0.1 * errors[..., :1] + 1e-12
    distance = tf.reduce_sum(tf.abs(shifts[..., :3]), -1)
    # Two rounds of reweighting come near the median.
    rough = _blend(outcome, 1 / (misses[..., 0, :] + slack))
    others = [
        _blend(outcome, tf.exp(-3 * distance / (known_mean(distance)[..., None] + 1e-12))),
        _blend(outcome, 1 / (tf.abs(outcome - rough[..., None]) + slack)),
        known_mean(smoothed[..., 0]),
        outcome[..., 1],
        tf.reduce_max(filled(outcome, -1e30), -1),
        tf.reduce_min(filled(outcome, 1e30), -1),
        *(_by_factor(outcome, then[..., k], now[..., 0, k], floor[:, None]) for k in (1, 3)),
    ]
    candidates = tf.concat([*averages, only_where(count[..., :1] > 0, tf.stack(others, -1))], -1)
    return Analogues(candidates, steady, only_where(count > 1, errors * count / (count - 1)), count)


def _blend(values: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    weights = tf.where(is_known(values), filled(weights), 0.0)
    return tf.reduce_sum(weights * filled(values), -1) / tf.reduce_sum(weights, -1)


def _by_factor(outcome: tf.Tensor, then: tf.Tensor, now: tf.Tensor, floor: tf.Tensor) -> tf.Tensor:
    """The outcomes' height above the floor, times the growth of the level's height since."""
    weights = tf.where(is_known(outcome + then), np.float32(_FORGETTING[:, -1]), 0.0)
    before, after = (_blend(part, weights) - floor for part in (then, outcome))
    return only_where(
        before > 1e-6, floor + after * tf.clip_by_value((now - floor) / before, 0.2, 5)
    )
