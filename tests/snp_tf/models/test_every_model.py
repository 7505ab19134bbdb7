"""What must hold for any model built on `Process`."""

import numpy as np
import pytest
import tensorflow as tf

from snp_tf import objective
from snp_tf.episode import Sets
from snp_tf.process import Drives
from snp_tf.rollout import rollout
from snp_tf.support import seeds
from tests.helpers import (
    CONFIGS,
    assert_close,
    assert_differs,
    random_episode,
    random_model,
    seeds_for,
)


@pytest.fixture(
    scope="module",
    params=[pytest.param(n, marks=[pytest.mark.slow] * (n == "parts")) for n in CONFIGS],
)
def config(request):
    return CONFIGS[request.param]


@pytest.fixture(scope="module")
def model(config):
    return random_model(config)


def elbo(model, episode, posterior_rate=None):
    passes = objective.draw_passes(model, seeds_for(episode), 3, posterior_rate)
    return objective.negative_elbo(model, episode, passes)


def imagine(model, episode):
    return rollout(
        model, episode.context, episode.action, episode.target.x, seeds_for(episode)
    ).mean


def needs_a_posterior(model):
    if not model.can_smooth:
        pytest.skip("This model integrates over its latent.")


def at(drives, steps):
    return Drives(*(None if drive is None else drive[:, steps] for drive in drives))


def reordered_and_padded(sets):
    """Each set's real points reversed, and two more slots, with NaN in all padding."""
    x = np.pad(sets.x, [(0, 0), (0, 0), (0, 2), (0, 0)])
    y = np.pad(sets.y, [(0, 0), (0, 0), (0, 2)] + [(0, 0)] * (sets.y.ndim - 3))
    for step, count in np.ndenumerate(sets.count):
        x[step][:count], y[step][:count] = x[step][:count][::-1], y[step][:count][::-1]
        x[step][count:], y[step][count:] = np.nan, 99
    return Sets(tf.constant(x), tf.constant(y), sets.count)


def test_order_and_padding_change_nothing(config, model):
    episode = random_episode(config)
    other = episode._replace(
        context=reordered_and_padded(episode.context), target=reordered_and_padded(episode.target)
    )
    for actual, expected in zip(
        elbo(model, other, 0.5)[1], elbo(model, episode, 0.5)[1], strict=True
    ):
        assert_close(actual, expected)


def test_a_batch_scores_its_episodes_as_they_score_alone(config, model):
    """The whole has enough points to be rounded up with blank ones, and the parts do not."""
    episode = random_episode(config, *[[[3, 3, 3]] * 8 + [[1, 0, 0]]] * 2)
    passes = objective.draw_passes(model, seeds_for(episode), 3, None)

    def loss(rows):
        parts = tf.nest.map_structure(lambda field: field[rows], (episode, passes))
        return objective.negative_elbo(model, *parts)[0]

    assert_close(loss(slice(9)), loss(slice(5)) + loss(slice(5, 9)), 1e-5)


def test_prior_steps_ignore_targets(config, model):
    needs_a_posterior(model)
    episode, other = (model.stamped(random_episode(config, seed=seed)) for seed in (0, 1))
    noise = tf.random.stateless_normal([2, 3, *model.noise_shape], [0, 0])
    use_posterior = tf.constant([[False, False, True]] * 2)
    first, second = (
        model.unroll(model.observe(episode.context, episode.action, target), noise, use_posterior).z
        for target in (episode.target, other.target)
    )
    blind = model.unroll(model.observe(episode.context, episode.action), noise).z
    assert_close(first[:, :2], second[:, :2], 1e-6)
    assert_close(first[:, :2], blind[:, :2], 1e-6)
    assert_differs(first[:, 2], second[:, 2])


def test_prior_ignores_future_context_and_actions(config, model):
    counts = [[1, 2, 3]] * 2
    episode, other = random_episode(config, counts), random_episode(config, counts, seed=1)
    spliced = tf.nest.map_structure(lambda a, b: tf.concat([a[:, :2], b[:, 2:]], 1), episode, other)
    first, second = imagine(model, episode), imagine(model, spliced._replace(target=episode.target))
    assert_close(first[:, :2], second[:, :2], 1e-5)
    assert_differs(first[:, 2], second[:, 2])


def test_dropout_that_always_takes_the_posterior_is_the_elbo(config, model):
    needs_a_posterior(model)
    episode = random_episode(config)
    alone, both = (
        objective.draw_passes(model, seeds_for(episode), 3, rate) for rate in (None, 1.0)
    )
    assert_differs(both.noise[2:], alone.noise)
    both = both._replace(noise=tf.concat([alone.noise] * 2, 0))
    losses = [objective.negative_elbo(model, episode, passes)[0] for passes in (alone, both)]
    assert_close(losses[1], 2 * losses[0], 1e-6)


def test_dropout_with_no_posterior_step_adds_nothing(config, model):
    episode = random_episode(config)
    loss, terms = elbo(model, episode, 0.0)
    assert_close(loss, elbo(model, episode)[0], 1e-6)
    assert not np.any(terms.kl[1])
    assert not np.any(terms.log_likelihood[1])


def test_steps_equal_the_rollout(config, model):
    episode = random_episode(config)
    seed, state, means = seeds_for(episode), model.initial_state(2), []
    clock = tf.zeros([2, model.clock.state_size])
    for t in range(3):
        context, target, action = tf.nest.map_structure(lambda x, t=t: x[:, t : t + 1], episode)
        times = model.clock.run(action, clock)
        drives = model.observe(context._replace(x=model.stamp(context.x, times)), action)
        noise = seeds.draw(tf.random.stateless_normal, seeds.derive(seed, t), model.noise_shape)
        (state, h, _), clock = model.step(state, at(drives, 0), noise), times[:, 0]
        x = model.stamp(target.x, times)[:, 0, 0]
        means.append(model.decoder.decode(h, state.z, x, tf.range(2)).mean())
    assert_close(tf.stack(means, 1), imagine(model, episode)[:, :, 0])


@pytest.mark.slow
def test_empty_sets_give_finite_gradients(config, model):
    assert config.has_own_loss == hasattr(model, "own_loss")
    if config.has_own_loss:
        pytest.skip("The ELBO does not reach every weight of a model that has a loss of its own.")

    @tf.function(autograph=False)
    def differentiate(episode):
        with tf.GradientTape() as tape:
            loss, _ = elbo(model, episode, 0.3)
        return loss, tape.gradient(loss, model.trainable_variables)

    for targets in (0, 1):
        episode = random_episode(config, context=[[0] * 3] * 2, target=[[0, targets, 0]] * 2)
        loss, gradients = differentiate(episode)
        assert np.isfinite(loss)
        norm = tf.linalg.global_norm(gradients)
        assert np.isfinite(norm)
        assert norm > 0 or not targets
        assert all(gradient is not None for gradient in gradients)


def test_the_posterior_looks_ahead_if_and_only_if_it_says_so(config, model):
    needs_a_posterior(model)
    counts = [[1, 2, 3]] * 2
    episode, other = (model.stamped(random_episode(config, counts, counts, s)) for s in (0, 1))
    spliced = tf.nest.map_structure(lambda a, b: tf.concat([a[:, :2], b[:, 2:]], 1), episode, other)
    first, second = (
        model.observe(e.context, e.action, e.target).posterior[:, 0] for e in (episode, spliced)
    )
    (assert_differs if model.looks_ahead else assert_close)(first, second)


def test_the_seed_matters_unless_the_model_says_that_it_is_exact(config, model):
    (context, target, action), seed = random_episode(config), tf.constant([[0, 0], [0, 1]])
    first, second = (rollout(model, context, action, target.x, seed + n).mean for n in (0, 5))
    (assert_close if model.is_exact else assert_differs)(first, second)


def test_nan_is_a_missing_value_if_and_only_if_the_model_says_so(config, model):
    if len(config.data_shapes["y"]) > 1:
        pytest.skip("Pictures are bytes.")
    context, target, _ = episode = random_episode(config)
    context, target = (s._replace(y=tf.where(s.y > 1, np.nan, s.y)) for s in (context, target))
    loss, _ = elbo(model, episode._replace(context=context, target=target))
    assert np.isfinite(loss) == model.takes_missing
