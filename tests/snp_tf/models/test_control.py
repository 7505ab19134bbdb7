"""The control model's codes and its step."""

import numpy as np
import pytest
import tensorflow as tf

from snp_tf.inference.local import LocalPredictor
from snp_tf.models.control import training
from snp_tf.models.control.moments import PictureCodes
from tests.helpers import CONTROL_CONFIGS, random_model


def bars(red, green):
    """A red bar of 2x6 pixels and a green one of 6x2, at these corners, on a graded background."""
    picture = np.tile(np.linspace(0, 0.3, 32, dtype=np.float32)[:, None, None], (1, 32, 3))
    picture[red[0] : red[0] + 2, red[1] : red[1] + 6] = 1, 0, 0
    picture[green[0] : green[0] + 6, green[1] : green[1] + 2] = 0, 1, 0
    return picture


def test_a_pictures_code_says_where_each_colour_is_and_how_it_lies():
    codes, rng = PictureCodes(32, colours=2, order=2), np.random.default_rng(0)
    codes.fit(np.array([bars(*rng.integers(26, size=(2, 2))) for _ in range(50)]))
    z = codes.z_of(tf.constant(bars((3, 20), (22, 5))[None]))
    moments = (z * codes.scale + codes.centre).numpy().reshape(2, 6)
    red, green = moments[np.argsort(codes.colours.numpy()[:, 1])]
    # In half sides from the middle. The code counts a thirteenth pixel there.
    assert red[1:3] == pytest.approx((np.array([4, 23]) / 16 - 1) * 12 / 13, abs=0.02)
    assert green[1:3] == pytest.approx((np.array([25, 6]) / 16 - 1) * 12 / 13, abs=0.02)
    assert red[3] > 2 * red[5] > 0
    assert green[5] > 2 * green[3] > 0


def test_pictures_that_never_change_have_a_finite_code():
    codes, still = PictureCodes(32, colours=3, order=3), np.array([bars((0, 0), (9, 9))] * 4)
    codes.fit(still)
    assert np.isfinite(codes.z_of(tf.constant([still[0], bars((5, 5), (20, 20))]))).all()


@pytest.mark.parametrize("seen", [1, 3])
def test_training_starts_from_the_state_that_a_stream_has(seen):
    config, rng = CONTROL_CONFIGS["control"], np.random.default_rng(0)
    model = random_model(config)
    model.dynamics.pace.assign([1, 2, 0.5, 1])
    y, action = (rng.normal(size=(seen + 1, size)).astype(np.float32) for size in (4, 2))
    count = [[1] * seen + [0]]
    drawn = LocalPredictor(config, model).latents(
        y[None, :, None, :1], y[None, :, None], context_count=count, action=action[None],
        seed=0, samples=2000,
    ).z[:, 0]  # fmt: skip
    z, scaled = model.codes(y)[:, None], action[:, None] / model.action_sizes
    assert drawn[0, :seen] == pytest.approx(z[:seen, 0], abs=1e-5)

    start = training._state(z[max(seen - 2, 0)], z[seen - 1], scaled[seen - 1])
    mean, log_variance = np.split(training._imagine(model, start, scaled[seen])[1][0], 2)
    standard = (drawn[:, seen] - mean) / np.exp(log_variance / 2)
    assert standard.mean(0) == pytest.approx(0, abs=0.1)
    assert standard.std(0) == pytest.approx(1, abs=0.1)
