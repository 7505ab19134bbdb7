import numpy as np
import tensorflow as tf

from snp_tf.models.seasonal.interpolation import Interpolator
from snp_tf.models.seasonal.kriging import Kernel, krige, surprises
from tests.snp_tf.models.seasonal.fields import SCORES, coverage, hidden, rmse


def adapted(x, values):
    model = Interpolator(*x.shape, values.shape[2])
    model.adapt(x, [values])
    return model


def predict(model, x, values, spread=0.0):
    """[T, Q, D, K] at `x` [Q, Dx], from `values` [T, P, D] with a normal `spread`."""
    index = np.tile(model.neighbours(x), (len(values), 1))
    steps = np.arange(len(values)).repeat(len(x))[:, None]
    knots = values[steps, index][..., None] + spread * SCORES
    knots = model.combine(np.tile(x, (len(values), 1)), index, knots, SCORES).numpy()
    return knots.reshape(len(values), len(x), *knots.shape[1:])


def test_kriging_solves_the_textbook_system():
    x = np.random.default_rng(0).normal(size=(6, 2))
    x[0] = 0
    r = np.linalg.norm(x[:, None] - x, axis=-1) / 2
    covariance = (1 + r) * np.exp(-r) + 0.1 * np.eye(6)
    system = np.block([[covariance[1:5, 1:5], np.ones((4, 1))], [np.ones(4), 0]])
    right = np.append(covariance[0, 1:5], 1)
    solution = np.linalg.solve(system, right)
    weights, variance = krige(Kernel(1, 0, 2, 0.1), x[1:], np.array([1, 1, 1, 1, 0.0]))
    np.testing.assert_allclose(weights, [*solution[:4], 0], atol=1e-12)
    np.testing.assert_allclose(variance, 1.1 - solution @ right)


def test_a_stretched_field_with_gaps_is_predicted_nearly_as_well_as_by_its_own_kernel():
    rng = np.random.default_rng(0)
    x = rng.random((70, 2))
    r = np.linalg.norm((x[:, None] - x) * [4, 0.2], axis=-1)
    covariance = np.exp(-r) + 0.02 * np.eye(70)
    values = rng.multivariate_normal(np.zeros(70), covariance, 200)
    x = 5e6 + x * [1, 1e4]
    model = adapted(x[:50], hidden(values[:100, :50, None], 0.05))
    knots = predict(model, x[50:], values[100:, :50, None])[:, :, 0]
    best = values[100:, :50] @ np.linalg.solve(covariance[:50, :50], covariance[:50, 50:])
    assert rmse(knots[..., 1] - values[100:, 50:]) < 1.1 * rmse(best - values[100:, 50:])
    assert 0.85 < coverage(knots, values[100:, 50:]) < 0.95


def test_a_smooth_curve_is_followed_closely_and_passes_its_forecasts_spread_on():
    def curves(years):
        level, slope = np.random.default_rng(0).normal(size=(2, 100, 1, 1))
        return level + slope * np.exp(-years / 2)

    x, new = np.array([[0.1, 0.25, 0.5, 1, 2, 5, 7, 10, 20, 30]]).T, np.array([[3.0]])
    model, truth = adapted(x, curves(x)), curves(new)
    knots = predict(model, new, curves(x))
    assert rmse(knots[..., 1] - truth) < 0.005
    assert coverage(knots, truth) > 0.85 and np.ptp(knots, axis=-1).max() < 0.05
    np.testing.assert_allclose(np.ptp(predict(model, new, curves(x), 1), axis=-1), 3.29, rtol=0.05)


def test_unrelated_places_give_their_mean_and_do_not_count_their_noise_twice():
    rng = np.random.default_rng(0)
    x, values = np.arange(40.0)[:, None], rng.normal(size=(100, 40, 1))
    forecast = predict(adapted(x, values), np.array([[20.5]]), np.zeros((1, 40, 1)), spread=1)
    np.testing.assert_allclose(forecast[0, 0, 0], SCORES, rtol=0.15, atol=1e-9)


def test_each_column_has_its_own_bend_across_orders_of_magnitude():
    x, noise = np.arange(24.0)[:, None], np.random.default_rng(0).normal(size=(50, 24, 2))
    values = np.stack(
        [np.exp(x[:, 0] / 2 - 11 + 0.05 * noise[..., 0]), noise[..., 1] - x[:, 0]], -1
    )
    knots = predict(adapted(x, values), np.array([[6.5], [19.5]]), values)
    np.testing.assert_allclose(knots[:, :, 0] / np.exp([[-7.75], [-1.25]]), 1, atol=0.3)
    np.testing.assert_allclose(knots[:, :, 1, 1].mean(0), [-6.5, -19.5], atol=0.3)


def test_one_place_a_constant_and_places_without_readings():
    values = np.full((30, 20, 2), np.nan)
    values[:, 19] = np.c_[np.random.default_rng(0).normal(size=30), np.full(30, 7)]
    for x, known in [(np.arange(20.0)[:, None], values), (np.ones((1, 1)), values[:, 19:])]:
        model = adapted(x, known)
        knots = predict(model, np.zeros((1, 1)), known)[:, 0]
        np.testing.assert_allclose(knots[..., 1], values[:, 19])
        assert np.ptp(knots[:, 0], axis=-1).min() > 2 and np.ptp(knots[:, 1]) < 1e-9
        assert np.isnan(predict(model, np.zeros((1, 1)), np.nan * known)).all()


def test_an_export_takes_any_number_of_places(tmp_path):
    rng = np.random.default_rng(0)
    x, values, new = rng.random((5, 1)), rng.normal(size=(20, 5, 1)), rng.random((3, 1))
    model, module = adapted(x, values), tf.Module()

    def at(x):
        index = model.neighbours(x)
        return model.combine(x, index, tf.gather(values[0, ..., None] + SCORES, index), SCORES)

    module.held = [weight.value for weight in model.weights]
    module.at = tf.function(at, [tf.TensorSpec([None, 1], tf.float64)], autograph=False)
    tf.saved_model.save(module, tmp_path)
    expected = predict(model, new, values[:1], spread=1)[0]
    loaded = tf.saved_model.load(tmp_path)
    np.testing.assert_allclose(loaded.at(new), expected)


def test_surprises_are_those_of_leaving_each_neighbour_out_in_turn():
    rng, kernel, known = np.random.default_rng(0), Kernel(1, 0, 2, 0.1), np.array([1, 1, 1, 1, 0.0])
    x, y = rng.normal(size=(5, 2)), rng.normal(size=5)
    kriged = [krige(kernel, x - x[i], known * (np.arange(5) != i)) for i in range(4)]
    expected = [(y[i] - y @ w.numpy()) ** 2 / variance for i, (w, variance) in enumerate(kriged)]
    np.testing.assert_allclose(surprises(kernel, x, known, y)[:4], expected)


def test_intervals_widen_when_the_readings_are_rougher_than_in_the_fit():
    x, values = np.arange(20.0)[:, None], np.random.default_rng(0).normal(size=(100, 20, 1))
    model = adapted(x, values)
    usual, rough = (np.ptp(predict(model, x[:1] + 9.5, k * values), axis=-1).mean() for k in (1, 4))
    assert 3 < usual < 3.8 and 2.5 * usual < rough < 4 * usual
