import numpy as np
import pytest

from data_pipelines.worlds import WorldSettings
from data_pipelines.worlds.gp import GaussianProcess


def histories(task, length, count=2000):
    world = GaussianProcess(task)
    return np.stack([world.simulate(np.random.default_rng(i), length) for i in range(count)])


@pytest.mark.parametrize(
    ("task", "length", "views"), [("a", 20, 100), ("c", 150, 400), ("b", 1, 1)]
)
def test_one_normal_vector_goes_through_every_steps_cholesky_factor(task, length, views):
    world, rng = GaussianProcess(task), np.random.default_rng(3)
    normal, history = rng.standard_normal(views), world.simulate(rng, length)
    episode = world.episode(np.random.default_rng(3), length, views)
    x = np.arange(views) * 8 / views - 4
    for t in range(0, length, 7):
        scale, amplitude = history[t]
        kernel = amplitude**2 * np.exp(-0.5 * ((x[:, None] - x) / scale) ** 2)
        expected = np.linalg.cholesky(kernel + 0.02**2 * np.eye(views)) @ normal
        np.testing.assert_allclose(episode["y"][t, :, 0], expected, atol=1e-5)
        np.testing.assert_allclose(episode["x"][t, :, 0], x, atol=1e-6)


def test_an_episode_is_the_same_in_any_company():
    world = GaussianProcess("a")
    together = list(world.episodes([np.random.default_rng(i) for i in range(5)], 4, 30))
    np.testing.assert_equal(together[3], world.episode(np.random.default_rng(3), 4, 30))


@pytest.mark.parametrize(
    ("task", "low", "high"),
    [("a", (0.7, 1), (1.2, 1.6)), ("b", (0.7, 1), (1.2, 1.6)), ("c", (1.2, 1.6), (1.9, 3.1))],
)
def test_starts_drifts_and_their_noise(task, low, high):
    history = histories(task, 12)
    np.testing.assert_allclose([history[:, 0].min(0), history[:, 0].max(0)], [low, high], atol=0.01)
    moves = np.diff(history, axis=1)
    drift = moves.mean(1)
    np.testing.assert_allclose(drift.std(0), np.array([0.03, 0.05]) / 3**0.5, rtol=0.05)
    np.testing.assert_allclose((moves.std(1, ddof=1) / abs(drift)).mean(0), 0.1, rtol=0.05)


def test_neither_parameter_drifts_through_zero_in_task_c():
    history = histories("c", 55)
    assert (history.min((0, 1)) >= 0.1).all()
    # Both come down to the floor, and bounce off it.
    assert (history.min((0, 1)) < 0.101).all()
    touched = history[:, :45, 0].min(1) < 0.12
    assert touched.any()
    assert (history[touched, -1, 0] > 0.2).all()


def test_the_task_sets_the_default_sizes():
    sizes = [WorldSettings.pick({"world": "gp", "task": task}) for task in "abc"]
    assert [(size.length, size.views) for size in sizes] == [(20, 100), (20, 100), (50, 100)]
    assert WorldSettings.pick({"world": "gp", "task": "c", "length": 7}).length == 7
