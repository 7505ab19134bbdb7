"""The seasonal model's distribution, memory and loss, against independent answers."""

import collections

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp

from snp_tf import rollout
from snp_tf.episode import Sets
from snp_tf.models.seasonal.config import SeasonalConfig
from snp_tf.models.seasonal.network import pinball_loss
from snp_tf.models.seasonal.quantiles import LEVELS, SCORES, Quantiles


def test_knots_of_a_normal_give_that_normal():
    normal, levels = tfp.distributions.Normal(-1.0, 2.0), [0.0001, 0.3, 0.97]
    ours = Quantiles(tf.constant(np.tile(2 * SCORES - 1, (3, 2, 1))), tf.constant([False, True]))
    np.testing.assert_allclose(ours.statistics(levels)[0, 1], [-1, *normal.quantile(levels)], 1e-4)
    np.testing.assert_allclose(ours.stddev(), 2, 1e-3)
    y = np.float32([[-9, np.nan], [0.3, 1], [np.nan, np.nan]])
    np.testing.assert_allclose(ours.log_prob(y), np.nansum(normal.log_prob(y), 1), 1e-4)


def test_no_tail_passes_below_zero_in_a_column_that_never_did():
    knots = tf.constant(np.tile(SCORES - SCORES[0], (1, 2, 1)))
    lowest = Quantiles(knots, tf.constant([False, True])).statistics([0.0001])[0, :, 1]
    assert lowest[0] < -1
    assert lowest[1] == 0


def test_the_loss_is_least_at_the_true_quantiles():
    y = np.float32(np.random.default_rng(0).exponential(5, 50_000))
    true = np.float32(-5 * np.log(1 - LEVELS))
    losses = [np.mean(pinball_loss(k * true, y, tf.zeros_like(y), 3.0)) for k in (0.9, 1, 1.1)]
    assert np.argmin(losses) == 1


def stream(model, time, x, y, count):
    context = Sets(*map(tf.constant, (np.float32(x), np.float32(y), np.int32(count))))
    start = rollout.begin(model, tf.zeros([1, 2], tf.int32))
    belief, _ = rollout.advance(model, start, context, tf.constant(np.float32(time)[None, :, None]))
    return model.dynamics.unpack(rollout.present(model, belief).h[:, 0])


def test_the_memory_holds_the_mean_reading_of_each_recent_step_and_place():
    model = SeasonalConfig(places=2, members=1, window=16, later_places=((7.0,),)).build()
    model.decoder.readout.x.assign([[5.0], [0.0]])
    rng = np.random.default_rng(0)
    time = np.cumsum(rng.choice([0, 0.25, 1, 3], 40)) - 20
    x, y = rng.choice([5.0, 0, 7], (1, 40, 3, 1)), rng.normal(size=(1, 40, 3, 1))
    y[rng.random(y.shape) < 0.2], count = np.nan, rng.integers(4, size=(1, 40))
    count[:, -3:], readings = 0, collections.defaultdict(list)
    for step, slot in np.ndindex(40, 3):
        if slot < count[0, step] and y[0, step, slot, 0] < np.inf:
            readings[np.floor(time[step] + 0.5), x[0, step, slot, 0]].append(y[0, step, slot, 0])
    last = max(tick for tick, _ in readings)
    expected = [
        [np.mean(readings.get((tick, place), np.nan)) for place in (5, 0, 7)]
        for tick in np.arange(last - 15, last + 1)
    ]
    values, origin, lead = stream(model, time, x, y, count)
    np.testing.assert_allclose(values[..., 0], expected, atol=1e-6)
    assert (origin[0], lead[0]) == (last, np.floor(time[-1] + 0.5) - last)
    with pytest.raises(tf.errors.InvalidArgumentError, match="must not go back"):
        stream(model, time[::-1], x, y, count)
    with pytest.raises(tf.errors.InvalidArgumentError, match="a place that the table had not"):
        stream(model, time, x + 1, y, count)
