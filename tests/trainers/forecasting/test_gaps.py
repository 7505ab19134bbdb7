import numpy as np
import pytest

from tests.snp_tf.models.seasonal import fields
from tests.snp_tf.models.seasonal.fields import SCORES, autoregressive, coverage, hidden, rmse
from trainers.forecasting.gaps import fill, smooth


def filled(values, periods=()):
    return fill([values.reshape(len(values), -1, 1)], periods, SCORES)[0]


def test_the_smoother_agrees_with_the_joint_normal_distribution():
    modes = fields.some_modes(4)
    values = hidden(fields.draw(modes, 30), 0.4)
    values[:2], values[10:15], values[20] = np.nan, np.nan, 1
    mean, variance, _ = smooth(modes, values[:, None])
    np.testing.assert_allclose(
        [mean[:, 0], variance[:, 0]], fields.conditioned(modes, values), atol=1e-9
    )


@pytest.mark.parametrize(("period", "error"), [(24, 1.5), (24.84, 2.5)])
def test_a_cycle_comes_back_in_a_gap_of_two_days(period, error):
    phase = 2 * np.pi * np.arange(700) / period
    truth = 0.02 * np.arange(700) + 10 * np.exp(np.sin(phase)) + autoregressive(700, [0])[:, 0]
    values = truth.copy()
    values[300:348] = np.nan
    knots = filled(values, [period, 168])
    assert rmse(knots[:, 1] - truth[300:348]) < error
    assert coverage(knots, truth[300:348]) > 0.75
    assert np.mean(knots[:, 2] - knots[:, 0]) < 5 * error


def test_a_walk_is_filled_by_a_brownian_bridge_even_after_a_wild_reading():
    values = autoregressive(2000, [0])[:, 0].cumsum()
    values[1000:1019], share = np.nan, np.arange(1, 20) / 20
    low, median, high = filled(values, [24]).T
    np.testing.assert_allclose(median, values[999] + share * (values[1019] - values[999]), atol=0.5)
    np.testing.assert_allclose((high - low) / 3.29, np.sqrt(20 * share * (1 - share)), rtol=0.25)
    values[200] = 1e12
    np.testing.assert_allclose(filled(values, [24])[:, 1], median, atol=2)


def test_other_columns_and_places_fill_a_long_gap_with_honest_intervals():
    shared = autoregressive(800, [0.9, 0.9])[:, [0, 1, 0, 1, 0, 1]]
    sizes = np.geomspace(1e-6, 1e6, 6)
    truth = shared + 0.1 * autoregressive(800, [0] * 6, seed=1)
    values = hidden(truth, 0.1)
    values[300:500, 0] = np.nan
    missing = np.isnan(values)
    knots = fill([(values * sizes).reshape(-1, 3, 2)], [], SCORES)[0]
    knots /= sizes[missing.nonzero()[1], None]
    assert rmse(knots[:, 1] - truth[missing]) < 0.18
    assert 0.85 < coverage(knots, truth[missing]) < 0.96


def test_each_series_has_its_own_level_and_length():
    series = [
        (level * (1 + 0.01 * autoregressive(steps, [0.5], steps)))[..., None]
        for level, steps in [(1, 100), (1e6, 70), (50, 10), (9, 1), (7, 300)]
    ]
    for one in series[:3]:
        one[[0, 5, -1]] = np.nan
    knots = fill(series, [7], SCORES)
    assert [len(one) for one in knots] == [3, 3, 3, 0, 0]
    for one, level in zip(knots, [1, 1e6, 50], strict=False):
        np.testing.assert_allclose(one, level, rtol=0.08)


def test_counts_stay_positive_a_constant_stays_and_an_empty_place_stays_empty():
    counts = np.random.default_rng(0).poisson(0.3, 200)
    values = np.c_[counts, np.full(200, 7.0), np.full(200, np.nan)]
    values[50] = np.nan
    knots, place = filled(values, [7]), np.isnan(values).nonzero()[1]
    assert knots[place == 0, 0] == 0 < knots[place == 0, 2]
    np.testing.assert_allclose(knots[place == 1], 7)
    assert np.isnan(knots[place == 2]).all()
    assert np.isnan(filled(values[:, 2])).all()
