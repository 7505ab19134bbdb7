"""The estimators, on a linear-Gaussian instance of the recurrence, where the answers are exact.

z_t = KEEP z_{t-1} + action_t + PUSH sum(x y over the context) + N(0, Q);   y = x z_t + N(0, R)
"""

import math

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp

from snp_tf.encoding import PointEncoder
from snp_tf.episode import Episode, Sets
from snp_tf.inference.metrics import Tally, Targets
from snp_tf.inference.scoring import Scorer, predictive_scores, sequence_scores
from snp_tf.inference.smoothing import smooth
from snp_tf.layers import sums
from snp_tf.layers.clocks import NoClock
from snp_tf.layers.integrated import Integrated
from snp_tf.ops import gaussians
from snp_tf.parts import Draw
from snp_tf.process import Process
from tests.helpers import seeds_for

KEEP, PUSH, Q, R = 0.7, 0.3, 0.5, 0.4
EPISODES, LENGTH, SLOTS = 400, 6, 3
ALL = slice(None)


class Linear(PointEncoder):
    """Every part at once. The posterior is only near the true one: it ignores later targets."""

    chunk_size, embedding_shape, y_shape = 4096, (2,), (1,)

    def __init__(self, push=PUSH):
        super().__init__()
        self.push = push

    def embed(self, points):
        return tf.concat([points.x * points.y, points.x**2], -1)

    def pool(self, total, count):
        return total

    def initial_state(self, batch):
        return tf.zeros([batch, 1])

    initial_z = initial_state

    def drive(self, context, action):
        return action + self.push * context[:, :1]

    def step(self, drive, z, memory):
        return KEEP * z + drive

    def output(self, memory):
        return memory

    def prior_drive(self, context, action):
        return context

    posterior_drive = prior_drive

    def draw(self, h, noise, context, observed=None, use_posterior=None):
        prior = used = tf.concat([h, 0 * h + math.log(Q)], -1)
        if use_posterior is not None:
            xy, xx = tf.split(observed - context, 2, -1)
            variance = 1 / (1 / Q + xx / R)
            used = tf.concat([variance * (h / Q + xy / R), tf.math.log(variance)], -1)
        return Draw(gaussians.sample(used, noise), prior, used)

    def decode(self, h, z, x, owner):
        return tfp.distributions.Independent(
            tfp.distributions.Normal(x * tf.gather(z, owner), R**0.5), 1
        )


def scores(episode, samples, push=PUSH):
    part = Linear(push)
    model = Process(NoClock(), part, part, sums.this_step, part, part)
    return Scorer(model, samples)(episode, seeds_for(episode))


def log_normal(y, mean, variance):
    return -0.5 * (np.log(2 * np.pi * variance) + (y - mean) ** 2 / variance)


@pytest.fixture(scope="module")
def world():
    """An episode, the push of its context, and each step's whole input [B, T]."""
    rng, shape = np.random.default_rng(0), (EPISODES, LENGTH, SLOTS, 1)
    context_x, context_y, x = rng.normal(size=(3, *shape)).astype(np.float32)
    context_count = rng.integers(0, 3, shape[:2], np.int32) * (np.arange(LENGTH) != 4)
    real = np.arange(SLOTS) < context_count[..., None]
    push = PUSH * (real * (context_x * context_y)[..., 0]).sum(-1)
    action, z, y = rng.normal(size=shape[:2]), 0, np.zeros(shape, np.float32)
    for t in range(LENGTH):
        z = KEEP * z + action[:, t] + push[:, t] + rng.normal(0, Q**0.5, EPISODES)
        y[:, t] = x[:, t] * z[:, None, None] + rng.normal(0, R**0.5, (EPISODES, SLOTS, 1))
    context = Sets(context_x, context_y, context_count.astype(np.int32))
    target = Sets(x, y, rng.integers(1, SLOTS + 1, shape[:2], np.int32))
    episode = Episode(context, target, action[..., None].astype(np.float32))
    return tf.nest.map_structure(tf.constant, episode), push, action + push


@pytest.fixture(scope="module")
def many(world):
    return scores(world[0], 1000)


def kalman_nll(target, inputs):
    """[B, T]: -log p(targets of step t | those before), taking one target at a time."""
    x, y, count = (field.numpy() for field in target)
    mean, variance, nll = 0.0, 0.0, np.zeros(count.shape)
    for t in range(LENGTH):
        mean, variance = KEEP * mean + inputs[:, t], KEEP**2 * variance + Q
        for slot in range(SLOTS):
            real, a, b = slot < count[:, t], x[:, t, slot, 0], y[:, t, slot, 0]
            spread = a * a * variance + R
            nll[:, t] -= real * log_normal(b, a * mean, spread)
            gain = real * variance * a / spread
            mean, variance = mean + gain * (b - a * mean), variance * (1 - gain * a)
    return nll


@pytest.mark.slow
def test_sequence_nll_agrees_with_the_kalman_filter(world, many):
    episode, _, inputs = world
    exact = kalman_nll(episode.target, inputs)
    np.testing.assert_allclose(
        many.tallies["sequence_nll"].amount.mean(0), exact.mean(0), atol=0.01
    )
    assert np.median(abs(many.tallies["sequence_nll"].amount.sum(1) - exact.sum(1))) < 0.03

    per_target = exact.sum() / np.sum(episode.target.count)
    usual = {name: tally.estimate(ALL)[0] for name, tally in scores(episode, 40).tallies.items()}
    assert usual["sequence_nll"] == pytest.approx(per_target, abs=0.003)
    # The proposal is poor enough that averaging log-weights, as the ELBO does, would fail.
    assert -usual["elbo"] > per_target + 0.02
    assert -usual["elbo"] == pytest.approx(usual["reconstruction"] + usual["kl"])


def test_importance_weights_hold_the_likelihood_and_each_sample_keeps_its_own_past():
    """The authors' estimator does neither."""
    targets = Targets(
        Sets(tf.zeros([1, 2, 1, 1]), tf.zeros([1, 2, 1, 1]), tf.ones([1, 2], "int32"))
    )
    samples = [
        {"log_prob": np.log(likelihood), "log_ratio": np.log([ratio]), "kl": np.zeros((1, 2))}
        for likelihood, ratio in [([0.8, 0.1], [0.5, 2.0]), ([0.2, 0.9], [1.0, 0.5])]
    ]
    first, both = (0.4 + 0.2) / 2, (0.4 * 0.2 + 0.2 * 0.45) / 2
    nll = sequence_scores(iter(samples), targets)["sequence_nll"].amount
    np.testing.assert_allclose(nll, -np.log([[first, both / first]]))


@pytest.mark.slow
def test_predictive_scores_agree_with_the_priors_exact_marginal(world, many):
    episode, _, inputs = world
    means, variances = [0.0], [0.0]
    for t in range(LENGTH):
        means.append(KEEP * means[-1] + inputs[:, t])
        variances.append(KEEP**2 * variances[-1] + Q)
    targets = Targets(episode.target)
    x, y = targets.x[:, 0], targets.y[:, 0]
    mean = x * np.stack(means[1:], 1).ravel()[targets.owner]
    variance = x**2 * np.array(variances[1:])[targets.owner % LENGTH] + R
    # The CRPS by its definition: the integral of (CDF - step function at y)^2.
    grid = np.linspace(-15, 15, 1501)[:, None]
    cdf = tfp.distributions.Normal(mean, variance**0.5).cdf(grid).numpy()
    exact = {
        "nll": -log_normal(y, mean, variance),
        "crps": ((cdf - (grid >= y)) ** 2).sum(0) * 0.02,
        "coverage_90": abs(y - mean) <= 1.6449 * variance**0.5,
    }
    for name, values in exact.items():
        expected = targets.average(values).amount.mean(0)
        np.testing.assert_allclose(many.tallies[name].amount.mean(0), expected, atol=0.012)
    assert np.std(many.mean_of_rollouts[:, 0] - mean) < 0.04
    assert np.std(many.one_rollout[:, 0] - mean) > 0.7


@pytest.mark.slow
def test_context_gain_withholds_one_steps_context_from_the_same_state(world, many):
    episode, push, _ = world
    targets = Targets(episode.target)
    withheld = many.one_rollout - targets.x * push.reshape(-1, 1)[targets.owner]
    given = episode.context.count.numpy() > 0
    without, error = (targets.mse(y).amount[given].sum() for y in (withheld, many.one_rollout))
    gain = many.tallies["context_gain"]
    assert gain.estimate(ALL)[0] == pytest.approx(1 - error / without, rel=1e-4)
    assert gain.estimate(ALL)[0] > 0.02
    assert math.isnan(gain.estimate(slice(4, 5))[0])
    collapsed = scores(episode, 2, push=0.0).tallies["context_gain"]
    assert collapsed.estimate(ALL)[0] == pytest.approx(0, abs=1e-6)


def test_a_model_without_a_z_is_scored_as_one_gaussian(world):
    class Level(Linear):
        def step(self, drive, z, memory):
            return drive

        def decode(self, h, z, x, owner):
            return super().decode(h, h, x, owner)

    (episode, _, inputs), part = world, Level()
    model = Process(NoClock(), part, part, None, Integrated(), part)
    tallies = Scorer(model, 40)(episode, seeds_for(episode)).tallies
    x, y, count = (field.numpy() for field in episode.target)
    misses = (y[..., 0] - x[..., 0] * inputs[..., None])[np.arange(SLOTS) < count[..., None]]
    nll, of_steps = -log_normal(misses, 0, R), 1 / count.ravel().repeat(count.ravel())
    draws = np.random.default_rng(0).normal(0, R**0.5, (2, 200, len(misses)))
    crps = (abs(draws[0] - misses) - abs(draws[0] - draws[1]) / 2).mean(0)
    nll_by_step, crps = np.average([nll, crps], 1, of_steps)
    exact = {"nll": nll_by_step, "crps": crps, "sequence_nll": nll.mean(), "kl": 0}
    for name, expected in exact.items():
        assert tallies[name].estimate(ALL)[0] == pytest.approx(expected, rel=0.005), name


def test_errors_count_real_targets_only_and_recall_the_foreground_only():
    white = tf.fill([2, 1, 3, 2, 2, 3], np.uint8(255))
    targets = Targets(Sets(tf.zeros([2, 1, 3, 2]), white, tf.constant([[1], [2]])))
    predicted, foreground = np.full((3, 2, 2, 3), 7.0), np.zeros((3, 2, 2), bool)
    predicted[1, 0, 0], foreground[1, 0] = 0.5, True
    np.testing.assert_allclose(targets.mse(predicted).amount, [[0], [0.25 / 8]])
    assert targets.recall_mse(predicted, foreground).estimate(ALL)[0] == pytest.approx(0.25 / 2)


@pytest.mark.parametrize(("samples", "stddev"), [(2, 0.1), (5, 0.1), (5, 0.03), (3, 0.0)])
def test_spread_and_the_means_error_of_a_sampler_with_known_variance(samples, stddev):
    """The truth has a standard deviation of 0.1 about the sampler's mean, whatever K is."""
    rng, shape = np.random.default_rng(0), (50, 2, 1, 16, 16, 3)
    y = np.uint8(np.rint(255 * rng.normal(0.5, 0.1, shape).clip(0, 1)))
    targets = Targets(Sets(tf.zeros([50, 2, 1, 1]), tf.constant(y), tf.ones([50, 2], "int32")))
    draws = (
        {"mean": rng.normal(0.5, stddev, targets.y.shape), "log_prob": np.zeros(100)}
        for _ in range(samples)
    )
    spread = predictive_scores(draws, targets).tallies["spread"]
    assert spread.estimate(ALL)[0] == pytest.approx(2 * stddev**2 / (stddev**2 + 0.01), rel=0.02)
    apart, error = spread
    assert np.mean(error - apart / 2) == pytest.approx(0.01, rel=0.03)


def test_samples_that_differ_only_beyond_white_have_no_spread():
    black = tf.zeros([1, 1, 1, 2, 2, 3], tf.uint8)
    targets = Targets(Sets(tf.zeros([1, 1, 1, 1]), black, tf.constant([[1]])))
    draws = ({"mean": np.full((1, 2, 2, 3), level), "log_prob": np.zeros(1)} for level in (1, 3))
    assert np.ravel(predictive_scores(draws, targets).tallies["spread"]).tolist() == [0, 1]


def test_standard_errors_match_the_spread_over_repeats():
    rng = np.random.default_rng(0)
    weights = rng.uniform(0.2, 2, (1000, 50, 1)) * np.ones(3)
    amounts = weights * rng.normal(1, 0.5, (1000, 50, 1))
    ratios, errors = np.transpose(
        [Tally(*t).estimate(ALL) for t in zip(amounts, weights, strict=True)]
    )
    assert errors.mean() == pytest.approx(ratios.std(), rel=0.06)


def test_smoothing_approaches_the_exact_posterior():
    """z is jointly Gaussian, so its posterior is one linear solve. Only the last step is seen."""
    part, rows, x, y = Linear(push=0), 2000, np.array([1.0, -0.5]), np.array([1.5, -1.0])
    model = Process(NoClock(), part, part, sums.this_step, part, part)
    observed = Sets(
        *(
            tf.tile(tf.constant(v, tf.float32)[None, None, :, None], [rows, 3, 1, 1])
            for v in (x, y)
        ),
        tf.tile([[0, 0, 2]], [rows, 1]),
    )
    seed = tf.stack([tf.zeros(rows, tf.int32), tf.range(rows)], 1)
    scenes = tf.function(smooth, autograph=False)(
        model, observed, tf.zeros([rows, 3, 1]), seed, tf.constant(100)
    )
    innovations = np.eye(3) - KEEP * np.eye(3, k=-1)
    covariance = np.linalg.inv(innovations.T @ innovations / Q + np.diag([0, 0, x @ x / R]))
    z = scenes.z.numpy()[..., 0]
    assert z.mean(0) == pytest.approx(covariance @ [0, 0, x @ y / R], abs=0.05)
    assert np.cov(z.T) == pytest.approx(covariance, abs=0.05)
