import numpy as np
import pytest

from trainers.forecasting.copula import Copula


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def moving_average(weights):
    """The matrix [leads, leads] from shocks to errors of unit variance."""
    lag = np.subtract.outer(*[np.arange(len(weights))] * 2)
    matrix = np.where(lag >= 0, weights[lag], 0)
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


LEADS = np.arange(48)
PROCESSES = {
    "white": np.eye(48),
    "walk": moving_average(np.ones(48)),
    "autoregressive": moving_average(0.8**LEADS),
    "smoothing": moving_average(np.where(LEADS, 0.3, 1)),
    "trend": moving_average(LEADS + 1.0),
    "seasonal walk": moving_average(1.0 * (LEADS % 6 == 0)),
    "level": np.c_[0.6 * np.ones(48), 0.8 * np.eye(48)],
}


def draw(scores, horizon, paths=2000, periods=()):
    return Copula.fit(scores, periods).draw(paths, horizon, np.random.default_rng(1))


@pytest.mark.parametrize("name", PROCESSES)
def test_totals_over_leads_have_the_right_spread_beyond_the_leads_that_were_seen(name):
    process = PROCESSES[name]
    scores = (process @ noise(60, process.shape[1], 20))[:, :20]
    scores[noise(*scores.shape, seed=1) > 1], scores[-3:, 5:] = np.nan, np.nan
    paths = draw(scores, 48, 500, periods=[6])
    np.testing.assert_allclose(paths.std((0, 2)), 1, atol=0.06)
    for leads, tolerance in [(3, 0.07), (20, 0.1), (48, 0.2)]:
        expected = np.linalg.norm(process[:leads].sum(0))
        assert paths[:, :leads].sum(1).std() == pytest.approx(expected, rel=tolerance)


@pytest.mark.parametrize("correlation", [-0.7, 0, 0.5, 1])
def test_two_channels_keep_their_correlation_though_miscalibrated(correlation):
    scores = noise(200, 4, 2) @ [[1, correlation], [0, (1 - correlation**2) ** 0.5]] * [1.3, 0.6]
    assert np.corrcoef(draw(scores, 1)[:, 0].T)[0, 1] == pytest.approx(correlation, abs=0.1)


@pytest.mark.parametrize("clusters", [1, 5, 200, 2000])
def test_totals_over_thousands_of_channels_from_few_origins(clusters):
    member = np.arange(2000) % clusters
    scores = 0.6 * noise(12, 12, clusters)[..., member] + 0.8 * noise(12, 12, 2000, seed=1)
    scores[noise(*scores.shape, seed=2) > 1] = np.nan
    paths = draw(scores, 1, 500)[:, 0]
    expected = np.sqrt(0.36 * 2000**2 / clusters + 0.64 * 2000)
    assert paths.sum(1).std() == pytest.approx(expected, rel=0.2)
    assert paths.std() == pytest.approx(1, abs=0.04)
    if clusters == 5:
        between = np.corrcoef(paths[:, :100].T)
        assert between[0, 5::5].mean() == pytest.approx(0.36, abs=0.12)
        assert between[0, 1::5].mean() == pytest.approx(0, abs=0.15)


def test_a_lasting_shared_error_beside_brief_local_ones_widens_the_grand_total():
    paths = draw(0.4 * noise(150, 1, 1) + 0.84**0.5 * noise(150, 10, 50, seed=1), 10)
    assert paths.sum((1, 2)).std() == pytest.approx(np.sqrt(0.16 * 500**2 + 0.84 * 500), rel=0.12)
    assert paths.sum(1).std() == pytest.approx(np.sqrt(0.16 * 100 + 0.84 * 10), rel=0.1)


@pytest.mark.parametrize(
    "scores", [np.full((3, 4, 2), np.nan), noise(1, 1, 1), noise(0, 4, 2), noise(9, 1, 3)]
)
def test_without_two_leads_to_compare_errors_are_taken_to_walk(scores):
    paths = draw(scores, 4)[..., 0]
    np.testing.assert_allclose(paths.std(0), 1, atol=0.06)
    assert np.corrcoef(paths.T)[0, 3] == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("scores", [np.zeros((5, 4, 3)), np.full((5, 4, 3), np.inf)])
def test_exact_and_impossible_forecasts_still_give_standard_normal_draws(scores):
    np.testing.assert_allclose(draw(scores, 4).std(0), 1, atol=0.06)
