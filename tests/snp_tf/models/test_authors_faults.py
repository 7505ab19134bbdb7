"""Faults of the authors' model code. Those of their world are in test_color_shapes.py."""

import math

import numpy as np
import pytest
import tensorflow as tf

from snp_tf import objective
from snp_tf.episode import Sets
from snp_tf.saving.runs import Run
from snp_tf.support.errors import UserError
from tests.helpers import (
    TINY,
    assert_close,
    assert_differs,
    random_episode,
    random_model,
    seeds_for,
    tiny,
)


@pytest.mark.parametrize("changed", ["context", "action", "history"])
def test_the_first_draw_prior_reads(changed):
    model = random_model(TINY)
    episode, other = (random_episode(TINY, [[2, 2]], [[1, 1]], seed) for seed in (0, 1))

    def first_draw(episode):
        drives = model.observe(episode.context, episode.action)
        z = model.unroll(drives, tf.zeros([1, 2, *model.noise_shape])).z
        return z[0, 1, ..., : TINY.latent_depth]

    step = 0 if changed == "history" else 1
    spliced = tf.nest.map_structure(
        lambda a, b: tf.stack([(b if t == step else a)[:, t] for t in range(2)], 1), episode, other
    )
    field = "action" if changed == "action" else "context"
    altered = episode._replace(**{field: getattr(spliced, field)})
    assert_differs(first_draw(altered), first_draw(episode))


@pytest.mark.parametrize("variance", [0.5, 2.0])
def test_likelihood_sums_targets_with_the_variance_and_constant_and_dropout_is_added(variance):
    config = tiny(pixel_variance=variance)
    model, episode = random_model(config), random_episode(config, [[1, 1]], [[3, 2]])
    # The model paints black, and every target is white.
    for weight in model.decoder.paint.weights:
        weight.assign(tf.zeros(weight.shape))
    x, y, count = episode.target
    episode = episode._replace(target=Sets(x, tf.fill(y.shape, np.uint8(255)), count))
    passes = objective.draw_passes(model, seeds_for(episode), 2, 0.3)
    passes = passes._replace(use_posterior=tf.constant([[True, True], [False, True]]))

    loss, terms = objective.negative_elbo(model, episode, passes)
    per_image = 16 * 16 * 3 * (1 / variance + math.log(2 * math.pi * variance)) / 2
    assert_close(terms.log_likelihood, -per_image * np.array([[[3, 2]], [[0, 2]]]), 1e-5)
    assert_close(loss, 7 * per_image + np.sum(terms.kl), 1e-5)


def test_every_episode_and_step_has_its_own_dropout_coin():
    seed = tf.stack([tf.zeros(500, tf.int32), tf.range(500)], 1)
    masks = objective.draw_passes(TINY.build(), seed, 10, 0.3).use_posterior.numpy()
    assert masks[:500].all()
    coins = masks[500:]
    np.testing.assert_allclose(coins.mean(0), 0.3, atol=0.07)
    # Binomial counts: steps of one episode are independent too.
    assert coins.sum(1).var() == pytest.approx(10 * 0.3 * 0.7, rel=0.2)


@pytest.mark.parametrize(
    ("saved", "loaded"),
    [(TINY, tiny(draw_depth=4)), (tiny(canvas_feedback=False), TINY)],
    ids=["narrower", "more_layers"],
)
def test_a_checkpoint_of_another_size_is_refused(tmp_path, saved, loaded):
    Run(tmp_path).write_settings(saved, {})
    Run(tmp_path).save(1, saved.build(), {})
    with pytest.raises(UserError, match="do not fit this model"):
        Run(tmp_path).restore(loaded.build(), {})
