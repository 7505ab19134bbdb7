import numpy as np
import pytest
import tensorflow as tf

from snp_tf.models.seasonal.field import Field
from snp_tf.models.seasonal.modes import Modes, fit_modes, group_channels
from tests.snp_tf.models.seasonal import fields
from tests.snp_tf.models.seasonal.fields import SCORES, autoregressive, coverage, hidden, rmse


def adapted(*series):
    field = Field(*series[0].shape[1:])
    field.adapt(list(series))
    return field


def windows(values):
    return values[: len(values) // Field.steps * Field.steps].reshape(
        -1, Field.steps, *values.shape[1:]
    )


def test_the_median_is_that_of_the_joint_normal_distribution():
    values = fields.draw(fields.some_modes(6), 200)
    field, recent = adapted(values.reshape(-1, 3, 2)), hidden(values[-Field.steps :], 0.6)
    modes = Modes(*(getattr(field, name).numpy() for name in Modes._fields))
    knee = field.knee.numpy().ravel()
    mean, variance = fields.conditioned(modes, (recent / knee - modes.centre) / modes.spread)
    low, median, _ = field.nowcast(recent.reshape(1, -1, 3, 2), SCORES).numpy().reshape(6, 3).T
    np.testing.assert_allclose(median, knee * (modes.centre + modes.spread * mean[-1])[0], 1e-6)
    missing = np.isnan(recent[-1])
    gains = (median - low)[missing] / (knee * modes.spread[0] * abs(variance[-1]) ** 0.5)[missing]
    assert 1 < missing.sum() < 6 and np.ptp(gains) < 1e-6
    np.testing.assert_array_equal(low[~missing], recent[-1, ~missing])


@pytest.mark.parametrize("missing", [0, 0.4])
def test_a_fit_is_nearly_as_good_as_the_true_model_whatever_the_places_sizes(missing):
    truth, sizes = fields.some_modes(10), np.geomspace(1e-9, 1e9, 10)
    values = fields.draw(truth, 2800)
    field = adapted((hidden(values[:1200], missing) * sizes)[..., None])
    recent, wanted = hidden(windows(values[1200:]), 0.6, seed=1), windows(values[1200:])[:, -1]
    knots = field.nowcast((recent * sizes)[..., None], SCORES).numpy()[:, :, 0] / sizes[:, None]
    best = np.array([fields.conditioned(truth, window)[0][-1] for window in recent])
    unshown = np.isnan(recent[:, -1])
    assert rmse(knots[..., 1] - wanted) < 1.15 * rmse(best - wanted)
    assert 0.86 < coverage(knots[unshown], wanted[unshown]) < 0.95


def test_rates_and_noise_are_recovered_and_slow_channels_stay_apart_from_fast_ones():
    values = autoregressive(4000, [0.98, 0.9, 0])
    values[:, 1] += autoregressive(4000, [0], seed=1)[:, 0]
    modes = fit_modes(values, np.array([[0, 1, 2]]))
    order = abs(modes.vectors[0]).argmax(1)
    assert abs(modes.vectors[0]).max(1).min() > 0.99
    np.testing.assert_allclose(modes.rate[0, order[:2]], [0.98, 0.9], atol=0.03)
    lasting = (modes.rate * modes.signal / (modes.signal + modes.noise))[0, order]
    np.testing.assert_allclose(lasting, [0.98, 0.45, 0], atol=0.06)


def test_many_places_are_grouped_with_those_that_they_follow():
    leader = np.random.default_rng(0).permutation(250) % 3
    values = autoregressive(300, [0.5] * 3)[:, leader] + 0.1 * autoregressive(300, [0] * 250, 1)
    groups = group_channels(values, 96)
    assert sorted(groups.ravel()) == [*range(250), 250, 250]
    assert all(np.bincount(leader[group[group < 250]]).max() > 80 for group in groups)
    recent = hidden(values[None, -Field.steps :, :, None], 0.8)
    knots = adapted(values[:280, :, None]).nowcast(recent, SCORES).numpy()
    assert rmse(knots[0, :, 0, 1] - values[-1]) < 0.15


def test_a_skewed_positive_column_gets_skewed_positive_quantiles():
    values = np.exp(autoregressive(2000, [0.5]))[..., None]
    knots = adapted(values).nowcast(np.full((1, Field.steps, 1, 1), np.nan), SCORES)
    np.testing.assert_allclose(knots[0, 0, 0], np.exp(SCORES), rtol=0.25, atol=0.2)
    assert knots[0, 0, 0, 0] >= 0


def test_constant_empty_and_duplicate_places_disturb_no_others():
    walk = 100 + autoregressive(300, [0])[:, 0].cumsum()
    values = np.c_[walk, walk, np.full(300, 7.0), np.full((300, 2), np.nan)][..., None]
    field, recent = adapted(values[:200], values[200:], values[:2]), values[None, -8:].copy()
    recent[0, -1, 1:], recent[0, -2, 3] = np.nan, 5e3
    knots = field.nowcast(recent, SCORES).numpy()[0, :, 0]
    np.testing.assert_allclose(knots[:4], np.c_[[walk[-1], walk[-1], 7, 5e3]] + 0 * SCORES, 1e-3)
    assert np.isnan(knots[4]).all()


def test_an_export_takes_any_batch_and_holds_the_weights(tmp_path):
    values = fields.draw(fields.some_modes(4), 100).reshape(-1, 2, 2)
    field, module, recent = adapted(values), tf.Module(), hidden(windows(values), 0.5)
    module.held = [weight.value for weight in field.weights]
    module.nowcast = tf.function(
        lambda recent: field.nowcast(recent, SCORES),
        [tf.TensorSpec([None, Field.steps, 2, 2], tf.float64)],
        autograph=False,
    )
    tf.saved_model.save(module, tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    np.testing.assert_allclose(loaded.nowcast(recent), field.nowcast(recent, SCORES))
    assert not field.trainable_weights
