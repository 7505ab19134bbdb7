"""Tiny models and random episodes."""

import dataclasses
import hashlib
import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from snp_tf.episode import Episode, Sets
from snp_tf.models.control.config import ControlConfig
from snp_tf.models.kalman.config import KalmanConfig
from snp_tf.models.map.config import MapConfig
from snp_tf.models.objects.config import ObjectsConfig
from snp_tf.models.paper.config import PaperConfig
from snp_tf.models.parts.config import PartsConfig
from snp_tf.models.regression.config import RegressionConfig
from snp_tf.models.seasonal.config import SeasonalConfig
from snp_tf.saving.weights import named_weights

# Depths differ from one another, so that swapping two inputs cannot pass.
TINY = PaperConfig(
    image_size=16,
    viewpoint_size=3,
    action_size=2,
    tower_depth=10,
    transition_depth=7,
    evidence_depth=6,
    draw_depth=5,
    draw_steps=2,
    latent_depth=2,
    renderer_depth=9,
    renderer_steps=2,
    canvas_depth=8,
    kernel_size=3,
    pixel_variance=0.5,
)


def _like_tiny(config_type, **changes):
    return config_type.pick(vars(TINY) | {"design": config_type.design} | changes)


# The tests that every model must pass run on each of these.
CONFIGS = {
    "tgqn": TINY,
    "gqn": dataclasses.replace(TINY, model="gqn"),
    "map": _like_tiny(MapConfig, camera="ring", map_size=4, transition_depth=8, guesses=True),
    "map_gqn": _like_tiny(MapConfig, model="gqn", viewpoint_size=2, map_size=4),
    "objects": _like_tiny(
        ObjectsConfig, viewpoint_size=2, action_size=0, latent_depth=4, kernel_size=1
    ),
    "parts": _like_tiny(PartsConfig, camera="ring", parts=3, splats=5, patches=7, part_width=12),
    "snp": RegressionConfig("snp", x_size=2, y_size=3, width=12),
    "np": RegressionConfig("np", x_size=2, y_size=3, width=12, time_span=3),
    "kalman": KalmanConfig("kalman", x_size=2, y_size=3, anchors=5),
}
# These are fitted to tables or environments and not by the ELBO, so they have tests of their own.
TABLE_CONFIGS = {"seasonal": SeasonalConfig(places=3, members=2, later_places=((7.0,),))}
CONTROL_CONFIGS = {
    "control": ControlConfig(y_size=4, action_size=2, action_space="-1,0,1,3", width=9)
}


def tiny(**changes):
    return dataclasses.replace(TINY, **changes)


def random_model(config, seed=0):
    """A model in which every weight matters, those that start at or near zero included."""
    model, rng = config.build(), np.random.default_rng(seed)
    for name, weight in named_weights(model).items():
        scale = np.prod(weight.shape[:-1]) ** -0.5 if name.endswith("kernel") else 0.3
        weight.assign(rng.normal(0, scale, weight.shape))
    return model


def random_sets(config, count, slots, rng):
    count, shapes = np.array(count, np.int32), config.data_shapes
    x = rng.random((*count.shape, slots, *shapes["x"]), np.float32)
    y = rng.integers(0, 256, (*count.shape, slots, *shapes["y"]), np.uint8)
    y = y if len(shapes["y"]) > 1 else np.float32(y / 64 - 2)
    return Sets(tf.constant(x), tf.constant(y), tf.constant(count))


def random_episode(config, context=((2, 0, 1), (0, 3, 0)), target=((1, 3, 0), (2, 1, 2)), seed=0):
    """Ragged and empty sets, with random values in the padding."""
    rng = np.random.default_rng(seed)
    action = rng.random((*np.shape(context), *config.data_shapes["action"]), np.float32)
    sets = (random_sets(config, count, 3, rng) for count in (context, target))
    return Episode(*sets, tf.constant(action))


def seeds_for(episode):
    return tf.constant([[7, row] for row in range(episode.action.shape[0])])


def assert_close(actual, expected, tolerance=1e-4, name=""):
    """Relative to the whole array's size, since rounding in tiles is spread over their values."""
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    assert actual.shape == expected.shape, name
    assert np.linalg.norm(actual - expected) <= tolerance * np.linalg.norm(expected), name


def assert_differs(actual, other):
    assert np.linalg.norm(np.subtract(actual, other)) > 1e-4 * np.linalg.norm(other)


def snapshot(folder):
    """Every path under `folder`, with a digest of each file."""
    return {
        path: path.is_file() and hashlib.sha256(path.read_bytes()).digest()
        for path in folder.rglob("*")
    }


def assert_refused(command, arguments, cause, folder):
    """The command ends in one short line that names `cause`, and `folder` is as it was."""
    before = snapshot(folder)
    with pytest.raises(SystemExit) as ending:
        command([str(argument) for argument in arguments])
    message = ending.value.code
    assert isinstance(message, str)
    assert cause in message
    assert "\n" not in message
    assert len(message.replace(str(folder), "")) < 250
    assert snapshot(folder) == before


def logged(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


# Of the map and the objects design. They were the pretrained models of that release.
EARLIER_MODELS = Path(__file__).with_name("stored") / "0.6.0-pretrained"


def unpack_release(release, folder):
    with tarfile.open(Path(__file__).with_name("stored") / f"{release}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
