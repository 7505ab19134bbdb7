"""The tuned model gives the plain one's outputs and gradients."""

import numpy as np
import pytest
import tensorflow as tf

from snp_tf import objective
from snp_tf.layers import conv
from snp_tf.models.paper.config import PaperConfig
from snp_tf.ops.decoding import predict
from snp_tf.saving.weights import named_weights
from snp_tf.support.errors import UserError
from tests.helpers import assert_close, random_episode, random_model, tiny
from tests.plain_tgqn import PlainTGQN

USE_POSTERIOR = [[True] * 3, [True] * 3, [False, True, False], [True, False, True]]


def plain_twin(config, model):
    weights = {name: tf.cast(w, tf.float64) for name, w in named_weights(model).items()}
    return PlainTGQN(config, weights)


def by_step(runs, term):
    return [[float(step[term]) for step in run] for run in runs]


@pytest.mark.parametrize(
    ("config", "tiles", "recompute"),
    [
        pytest.param(
            tiny(image_size=32, kernel_size=5, draw_steps=3, canvas_depth=16),
            True,
            False,
            marks=pytest.mark.slow,
        ),
        pytest.param(
            tiny(
                image_size=32,
                canvas_feedback=False,
                posterior_offset=True,
                action_size=0,
                renderer_steps=3,
            ),
            True,
            True,
            marks=pytest.mark.slow,
        ),
        (
            tiny(image_size=12, background=0.9, viewpoint_centre=0.5, viewpoint_spread=0.3),
            False,
            False,
        ),
    ],
    ids=["paper", "options", "as_on_a_gpu"],
)
def test_both_elbos_and_their_gradients(config, tiles, recompute, monkeypatch):
    monkeypatch.setattr(conv, "prefers_tiles", lambda: tiles)
    model, episode = random_model(config), random_episode(config)
    model.encoder.chunks_kept = 0 if recompute else 16
    # Chunks that cut through sets, and a last one that is short.
    model.encoder.chunk_size = model.decoder.chunk_size = 4
    noise = tf.random.stateless_normal([4, 3, *model.noise_shape], [1, 2])
    scorer, nowhere = tf.constant([[0, 1, 2]] * 4), tf.zeros([4, 3], tf.bool)
    passes = objective.Passes(noise, tf.constant(USE_POSTERIOR), scorer, nowhere)

    @tf.function(autograph=False)
    def tuned():
        with tf.GradientTape() as tape:
            total, terms = objective.negative_elbo(model, episode, passes, kl_weight=0.7)
            loss = total / 2
        return loss, terms, tape.gradient(loss, named_weights(model))

    plain = plain_twin(config, model)
    with tf.GradientTape() as tape:
        tape.watch(plain.w)
        runs = [plain.run(episode, i % 2, noise[i], USE_POSTERIOR[i]) for i in range(4)]
        expected = sum(0.7 * step["kl"] - step["likelihood"] for run in runs for step in run) / 2

    loss, terms, gradients = tuned()
    assert_close(loss, expected, 1e-5)
    assert_close(tf.reshape(terms.kl, [4, 3]), by_step(runs, "kl"))
    assert_close(tf.reshape(terms.log_likelihood, [4, 3]), by_step(runs, "likelihood"))
    for name, gradient in tape.gradient(expected, plain.w).items():
        assert np.any(gradient), name
        assert_close(gradients[name], gradient, 2e-3, name)


@pytest.mark.parametrize("config", [tiny(), tiny(image_size=24, patch_size=3)])
def test_prior_pictures_and_importance_ratios(config):
    model, episode = random_model(config), random_episode(config, target=[[3] * 3] * 2)
    plain = plain_twin(config, model)
    noise = tf.random.stateless_normal([2, 3, *model.noise_shape], [1, 2])

    prior = model.unroll(model.observe(episode.context, episode.action), noise)
    x, _, owner = episode.target.packed()
    means = tf.reshape(
        predict(model.decoder, prior.h, prior.z, x, owner)["mean"], episode.target.y.shape
    )
    runs = [plain.run(episode, i, noise[i], [False] * 3) for i in range(2)]
    assert_close(means, [[step["means"] for step in run] for run in runs])

    drives = model.observe(episode.context, episode.action, episode.target)
    mixed = model.unroll(drives, noise, tf.constant(USE_POSTERIOR[2:]))
    runs = [plain.run(episode, i, noise[i], USE_POSTERIOR[2 + i]) for i in range(2)]
    assert_close(mixed.log_ratio(), by_step(runs, "log_ratio"))


def test_patches_must_divide_the_picture_into_whole_cells():
    with pytest.raises(UserError, match="multiple of 8, not 20"):
        tiny(image_size=20, patch_size=2)


def test_parts_have_the_sizes_of_the_authors_model():
    millions = dict.fromkeys(["encoder", "evidence", "dynamics", "latent", "decoder"], 0.0)
    for name, weight in named_weights(PaperConfig(canvas_feedback=False).build()).items():
        if name.endswith(("kernel", "bias")):
            millions[name.split(".")[0]] += np.prod(weight.shape) / 1e6
    millions["latent"] += millions.pop("dynamics")
    expected = {"encoder": 1.9, "evidence": 13.1, "latent": 18.6, "decoder": 4.3}
    assert millions == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("reads", [True, False])
def test_the_supplements_transition_learns_of_context_only_through_z(reads):
    config = tiny(transition_context=reads)
    model, episode = random_model(config), random_episode(config, context=((2, 0, 1), (1, 3, 0)))
    noise = tf.zeros([2, 3, *model.noise_shape])
    shown, blind = (
        model.unroll(model.observe(context, episode.action), noise).h
        for context in (episode.context, episode.context._replace(count=0 * episode.context.count))
    )
    assert np.array_equal(shown[:, 0], blind[:, 0]) != reads
    assert not np.array_equal(shown[:, 1], blind[:, 1])
