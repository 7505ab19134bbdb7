"""SNP and NP against plain NumPy versions, and what sets the GQN apart."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf

from snp_tf import encoding, objective
from snp_tf.saving.weights import named_weights
from tests.helpers import (
    CONFIGS,
    assert_close,
    assert_differs,
    random_episode,
    random_model,
    seeds_for,
)


def plain_terms(config, weights, episode, noise, use_posterior):
    """One episode's log-likelihood and KL at each step, a point at a time."""

    def dense(name, rows):
        return rows @ weights[f"{name}.kernel"] + weights[f"{name}.bias"]

    def mlp(name, rows, hidden, last="last"):
        for index in range(hidden):
            rows = np.maximum(dense(f"{name}.hidden.layer{index}", rows), 0)
        return dense(f"{name}.{last}", rows)

    def pooled(name, hidden, points):
        return np.mean([mlp(name, p, hidden) for p in points], 0) if points else np.zeros(width)

    def lstm(name, inputs, state):
        gates = np.split(dense(f"dynamics.{name}.gates", np.r_[inputs, state[0]]), 4)
        write, keep, show = (1 / (1 + np.exp(-gate)) for gate in gates[:3])
        cell = keep * state[1] + write * np.tanh(gates[3])
        return show * np.tanh(cell), cell

    def scale_of(name):
        return weights[f"decoder.units.{name}.centre"], np.exp(
            weights[f"decoder.units.{name}.log_spread"]
        )

    (x_centre, x_spread), (y_centre, y_spread) = map(scale_of, "xy")
    width, recurrent = config.width, config.model == "snp"
    z = r = np.zeros(width)
    v_state = r_state = (z, z)
    context, observed, terms = [], [], []
    for t, step_noise in enumerate(noise):
        time = [] if recurrent else [0.25 + 0.5 * t / config.time_span]
        given, targets = (
            [
                np.r_[(x - x_centre) / x_spread, time, (y - y_centre) / y_spread]
                for x, y in zip(s.x[t][: s.count[t]], s.y[t], strict=False)
            ]
            for s in episode[:2]
        )
        context = given if recurrent else context + given
        observed = given + targets + ([] if recurrent else observed)
        s, d = pooled("encoder", 2, context), pooled("context_encoder", 5, context)
        if recurrent:
            v_state, r_state = lstm("latent", z + s, v_state), lstm("deterministic", r + d, r_state)
        r = d + r_state[0]
        (p_mean, p_log), (q_mean, q_log) = (
            np.split(mlp("latent", v_state[0] + code, 1, "statistics"), 2)
            for code in (s, pooled("encoder", 2, observed) if use_posterior[t] else s)
        )
        z = q_mean + np.exp(q_log / 2) * step_noise
        kl = (
            np.sum(p_log - q_log + (np.exp(q_log) + (q_mean - p_mean) ** 2) / np.exp(p_log) - 1) / 2
        )
        log_likelihood = 0.0
        for point in targets * int(use_posterior[t]):
            x, y = np.split(point, [-config.y_size])
            first = dense("decoder.from_scene", np.r_[r, z]) + dense("decoder.from_x", x)
            mean, spread = np.split(mlp("decoder", np.maximum(first, 0), 1), 2)
            scale = 0.1 + 0.9 * np.log1p(np.exp(spread))
            log_likelihood -= np.sum(np.log(2 * np.pi * scale**2) + ((y - mean) / scale) ** 2) / 2
            log_likelihood -= np.sum(np.log(y_spread))
        terms.append((log_likelihood, kl))
    return np.transpose(terms)


@pytest.mark.parametrize("name", ["snp", "np"])
def test_both_elbos_of_a_regression_model_match_a_plain_one(name):
    config = CONFIGS[name]
    model, episode = random_model(config), random_episode(config)
    passes = objective.draw_passes(model, seeds_for(episode), 3, 0.5)
    passes = passes._replace(
        use_posterior=tf.constant([[1, 1, 1]] * 2 + [[0, 1, 0], [1, 0, 1]]) > 0
    )
    _, terms = objective.negative_elbo(model, episode, passes)
    weights = {key: np.float64(value.numpy()) for key, value in named_weights(model).items()}
    for row in range(4):
        own = tf.nest.map_structure(lambda field, row=row: field.numpy()[row % 2], episode)
        noise, use_posterior = passes.noise[row].numpy(), passes.use_posterior[row].numpy()
        expected = plain_terms(config, weights, own, noise, use_posterior)
        for actual, wanted in zip(terms, expected, strict=True):
            assert_close(actual[row // 2, row % 2], wanted, 1e-3)


@pytest.mark.parametrize("name", [pytest.param("gqn", marks=pytest.mark.slow), "snp", "np"])
@pytest.mark.parametrize("chunked", [False, True], ids=["whole", "encoded_twice"])
def test_hand_written_gradients_match_differences(name, chunked, monkeypatch):
    """The GQN's clock is reached through the x of both the encoder and the decoder."""
    model, episode = random_model(CONFIGS[name]), random_episode(CONFIGS[name])
    if chunked:
        monkeypatch.setattr(encoding.PointEncoder, "chunks_kept", 0)
        model.encoder.chunk_size = model.decoder.chunk_size = 4
    passes = objective.draw_passes(model, seeds_for(episode), 3, 0.5)

    @tf.function(autograph=False)
    def differentiate():
        with tf.GradientTape() as tape:
            loss, _ = objective.negative_elbo(model, episode, passes)
        return loss, tape.gradient(loss, weights)

    weights = {key: weight for key, weight in named_weights(model).items() if weight.trainable}
    _, gradients = differentiate()
    for part in {key.split(".")[0] for key in weights}:
        own = {key: weights[key].numpy() for key in weights if key.startswith(f"{part}.")}
        norm, losses = tf.linalg.global_norm([gradients[key] for key in own]), []
        for step in (0.001, -0.001, 0):
            for key, value in own.items():
                weights[key].assign(value + step * gradients[key] / norm)
            losses.append(differentiate()[0])
        assert float(losses[0] - losses[1]) / 0.002 == pytest.approx(float(norm), rel=0.03), part


@pytest.fixture(scope="module")
def gqn():
    return random_model(CONFIGS["gqn"])


def test_the_gqn_draws_each_z_afresh_from_the_sum_of_the_contexts(gqn):
    context, _, action = gqn.stamped(random_episode(CONFIGS["gqn"], [[2, 1, 0]], [[1, 1, 1]]))
    noise = tf.random.stateless_normal([1, 3, *gqn.noise_shape], [0, 0])
    path = gqn.unroll(gqn.observe(context, action), noise)
    swapped = tf.nest.map_structure(lambda field: tf.gather(field, [2, 1, 0], axis=1), context)
    other = gqn.unroll(gqn.observe(swapped, action), noise * tf.reshape([5.0, 5, 1], [3, 1, 1, 1]))
    assert_close(other.z[:, 2], path.z[:, 2])
    assert_close(path.h[:, 2], path.h[:, 1], 1e-6)


def test_the_gqns_posterior_sees_the_whole_episode_and_its_z_reconstructs_any_step(gqn):
    episode = random_episode(CONFIGS["gqn"], [[1, 1, 1]], [[1, 2, 3]])
    passes = objective.draw_passes(gqn, seeds_for(episode), 3, None)
    passes = passes._replace(scorer=tf.constant([[1, 2, 0]]))
    fewer = episode._replace(target=episode.target._replace(count=tf.constant([[1, 2, 0]])))
    terms, others = (objective.negative_elbo(gqn, each, passes)[1] for each in (episode, fewer))
    assert_differs(terms.kl[0, 0, 0], others.kl[0, 0, 0])
    assert np.flatnonzero(others.log_likelihood).tolist() == [1, 2]

    only_step_1 = passes._replace(use_posterior=tf.constant([[False, True, False]]))
    terms = objective.negative_elbo(gqn, fewer, only_step_1)[1]
    assert np.flatnonzero(terms.log_likelihood).tolist() == [1]
    seed = tf.stack([tf.zeros(60, tf.int32), tf.range(60)], 1)
    assert len(set(map(tuple, objective.draw_passes(gqn, seed, 3, None).scorer.numpy()))) == 6


def test_the_gqns_time_code_reads_the_actions_so_far_or_else_counts_steps(gqn):
    action = tf.random.stateless_uniform([1, 4, 2], [0, 0])
    later = tf.concat([action[:, :1], 1 - action[:, 1:2], action[:, 2:]], 1)
    first, second = (gqn.stamp(tf.zeros([1, 4, 1, 3]), gqn.times(a)) for a in (action, later))
    assert first.shape[-1] == 3 + 32
    assert_close(first[:, 0], second[:, 0])
    assert_differs(first[:, 3], second[:, 3])

    plain = random_model(dataclasses.replace(CONFIGS["gqn"], action_size=0))
    stamped = plain.stamp(tf.ones([1, 4, 1, 3]), plain.times(tf.zeros([1, 4, 0])))
    assert_close(stamped[0, :, 0], [[1, 1, 1, t / 50] for t in range(4)])
