"""The world-aligned parts, against independent geometry and known motion."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from data_pipelines.worlds import cameras
from data_pipelines.worlds.color_shapes import ColorShapes
from snp_tf import objective
from snp_tf.layers.cameras import Crop, Pinhole
from snp_tf.layers.sampling import grid, sample
from snp_tf.models import registry
from snp_tf.models.map.config import MapConfig
from snp_tf.models.map.layers import SlidingMap
from snp_tf.models.map.model import camera as camera_of
from snp_tf.models.objects.tracker import Tracker
from snp_tf.rollout import rollout
from snp_tf.support.errors import UserError
from tests.helpers import CONFIGS, assert_close, random_episode, random_model, seeds_for

RING = MapConfig(camera="ring", viewpoint_size=3)
HEIGHTS = np.linspace(0.05, 1, 4) * RING.map_height


def pinhole_viewpoints(poses, lens):
    return tf.constant([[*pose[:3].ravel(), *lens] for pose in poses], tf.float32)


def test_sampling_is_bilinear_and_zero_outside():
    maps = np.random.default_rng(0).random((2, 4, 4, 1), np.float32)
    enlarged = Image.fromarray(maps[1, ..., 0]).resize((12, 12), Image.Resampling.BILINEAR)
    sampled = sample(tf.constant(maps), 1, tf.constant(grid(12))).numpy().reshape(12, 12)
    assert_close(sampled[1:-1, 1:-1], np.array(enlarged)[1:-1, 1:-1], 1e-5)
    assert (
        not sample(tf.constant(maps), 0, tf.constant([[1.3, 0], [0, -9.0], [1e30, 1e30]]))
        .numpy()
        .any()
    )


def test_the_gradient_of_sampling_is_its_transpose():
    rng = np.random.default_rng(0)
    maps, other = (tf.constant(rng.random((2, 4, 4, 3), np.float32)) for _ in range(2))
    places, upstream = np.float32(rng.uniform(-1.2, 1.2, (9, 2))), rng.random((9, 3), np.float32)
    with tf.GradientTape() as tape:
        tape.watch(maps)
        sampled = sample(maps, np.arange(9, dtype=np.int32) % 2, places)
    slope = tape.gradient(sampled, maps, tf.constant(upstream))
    expected = np.sum(upstream * sample(other, np.arange(9, dtype=np.int32) % 2, places))
    assert np.sum(slope * other) == pytest.approx(expected, rel=1e-5)


def test_a_crops_rays_read_the_view_from_the_canvas():
    world, rng = ColorShapes(64), np.random.default_rng(1)
    scene, x = world.simulate(rng, 1), world.viewpoints(rng, (1, 8))
    camera = Crop(MapConfig().crop_share)
    canvas, views = (
        np.float32(255 - a) for a in (world.draw_map(scene), world.render(scene, x)[0])
    )
    assert_close(
        sample(tf.constant(canvas), 0, camera.cast(x[0], 64)[0]).numpy().reshape(views.shape), views
    )
    back = (
        sample(tf.constant(views), 0, camera.project(x[0, :1], 130)[0]).numpy().reshape(130, 130, 3)
    )
    row, column = np.rint(66 * x[0, 0]).astype(int)
    assert views[0].any()
    assert_close(back, np.pad(views[0], [(row, 66 - row), (column, 66 - column), (0, 0)]), 1e-3)


def test_the_default_ring_is_that_of_the_built_in_worlds():
    angles = np.array([0.3, 2.0, 5.0])
    pose, lens = camera_of(RING).calibration(tf.constant(cameras.viewpoints(angles)))
    assert_close(pose, cameras.RING.poses(angles)[:, :3])
    assert_close(lens, [cameras.intrinsics(64)[[0, 1, 0, 1], [0, 1, 2, 2]] / 64] * 3)


def test_any_pinhole_projects_and_casts_as_its_matrices_do():
    """A rolled camera off the ring, with unequal focal lengths and its middle off centre."""
    roll, lens = np.eye(4), (0.9, 1.2, 0.45, 0.6)
    roll[:2, :2], roll[:3, 3] = [[0.8, -0.6], [0.6, 0.8]], [0.3, -0.2, -1]
    pose = cameras.Orbit(3.5, 0.5, 0.9).poses(np.array(1.0)) @ roll
    camera, x = Pinhole(RING.map_reach, RING.map_height), pinhole_viewpoints([pose], lens)

    def in_view(floor):
        heights = np.broadcast_to(HEIGHTS[:, None], (*floor.shape[:-1], 1))
        points = np.concatenate([floor * RING.map_reach, heights, 1 + 0 * heights], -1)
        right, down, ahead, _ = np.moveaxis(points @ np.linalg.inv(pose).T, -1, 0)
        return (
            2 * np.stack([lens[1] * down / ahead + lens[3], lens[0] * right / ahead + lens[2]], -1)
            - 1
        )

    cells = grid(5)[:, None].repeat(4, 1)
    assert_close(camera.project(x, 5)[0][0], in_view(cells))
    assert_close(in_view(camera.cast(x, 5)[0][0].numpy()), cells)


def test_what_is_behind_a_camera_is_not_seen():
    skyward = np.eye(4)
    skyward[2, 3] = 5
    camera, x = (
        Pinhole(RING.map_reach, RING.map_height),
        pinhole_viewpoints([skyward, 0 * skyward], (1, 1, 0.5, 0.5)),
    )
    for places, features in (camera.project(x, 4), camera.cast(x, 4)):
        assert (np.abs(places) > 2).all()
        assert np.isfinite(features).all()


def test_a_pinhole_model_equals_a_ring_model_on_the_ring():
    config, episode = CONFIGS["map"], random_episode(CONFIGS["map"])
    general = config.pick(vars(config) | {"camera": "pinhole", "viewpoint_size": 16})
    angles = np.float32(6 * episode.context.x[..., 0])
    lens = cameras.intrinsics(64)[[0, 1, 0, 1], [0, 1, 2, 2]] / 64
    poses = pinhole_viewpoints(cameras.RING.poses(angles.ravel()), lens)
    means = [
        rollout(
            random_model(c), episode.context._replace(x=x), episode.action, x, seeds_for(episode)
        ).mean
        for c, x in [
            (config, tf.constant(cameras.viewpoints(angles))),
            (general, tf.reshape(poses, [2, 3, 3, 16])),
        ]
    ]
    assert_close(*means, 1e-3)


def test_an_action_slides_each_layer_by_its_own_cells():
    dynamics = SlidingMap(side=4, code_depth=10, action_size=2, z_depth=4, depth=8)
    dynamics.update.kernel.assign(0 * dynamics.update.kernel)
    dynamics.update.bias.assign(dynamics.update.bias - 99)
    dynamics.slides.assign([[0.1, 0, 0, -0.1, 0, 0, 0.2, 0.1], [0] * 8])
    memory = np.random.default_rng(0).random((1, 4, 4, 8), np.float32)
    drive = dynamics.drive(tf.zeros([1, 4, 4, 10]), tf.constant([[1.0, 0]]))
    moved = dynamics.step(drive, tf.zeros([1, 4, 4, 4]), tf.constant(memory)).numpy()
    wide = np.pad(memory, [(0, 0), (2, 2), (2, 2), (0, 0)])
    for layer, cells in enumerate([(1, 0), (0, -1), (0, 0), (2, 1)]):
        channels = slice(2 * layer, 2 * layer + 2)
        assert_close(moved[..., channels], np.roll(wide, cells, (1, 2))[:, 2:6, 2:6, channels])


def test_a_fresh_tracker_tells_two_objects_apart_and_finds_their_velocities():
    tracker = Tracker(objects=2, appearance_size=4, crop_share=64 / 130)
    for head in (tracker.rebound, tracker.correction, tracker.inertia):
        head.last.kernel.assign(0 * head.last.kernel)
    tracker.rebound.last.bias.assign([-9, 0])
    start, velocity = np.array([[-1, -0.5], [0.9, 0.8]]), np.array([[0.3, 0.1], [-0.2, -0.3]])
    memory, appearance = tracker.initial_state(1), 3 * np.eye(2, 4)
    # The two cross at t = 4, and the third step has no votes.
    for t, weights in enumerate([(9, 5), (5, 9), (0, 0), (9, 9), (9, 9), (5, 9), (0, 0)]):
        votes = np.column_stack([weights, start + t * velocity, appearance])
        memory = tracker.step(tf.constant(votes[None], tf.float32), tf.zeros([1, 2, 8]), memory)
    assert memory.tracks.place.numpy()[0] == pytest.approx(start + 6 * velocity, abs=0.05)
    assert memory.tracks.velocity.numpy()[0] == pytest.approx(velocity, abs=0.02)
    assert memory.tracks.appearance.numpy()[0] == pytest.approx(appearance, abs=0.1)


def test_scored_prior_steps_add_the_likelihood_of_a_prior_rollout():
    config = dataclasses.replace(CONFIGS["map"], guesses=False)
    model, episode = random_model(config), random_episode(config)
    passes = objective.draw_passes(model, seeds_for(episode), 3, 0.0, score_prior_from=1)
    _, terms = objective.negative_elbo(model, episode, passes)
    alone = objective.draw_prior_pass(model, seeds_for(episode), 3)._replace(noise=passes.noise[2:])
    _, warm_up = objective.negative_elbo(model, episode, alone)
    path = model.unroll(model.observe(episode.context, episode.action), passes.noise[2:])
    x, y, owner = episode.target.packed()
    h, z = (tf.reshape(part, [6, *part.shape[2:]]) for part in (path.h, path.z))
    expected = np.bincount(owner, model.decoder.decode(h, z, x, owner).log_prob(y)).reshape(2, 3)
    assert_close(warm_up.log_likelihood[0], expected)
    assert_close(terms.log_likelihood[1], expected * [0, 1, 1])
    assert not np.any(terms.kl[1]) and not np.any(warm_up.kl)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"design": "map", "viewpoint_size": 3}, "Choose another --camera"),
        ({"design": "map", "transition_depth": 6}, "multiple of 4"),
        ({"design": "objects", "model": "gqn"}, "Use --design=map"),
        ({"design": "objects", "action_size": 2}, "without actions"),
        ({"design": "objects", "draw_steps": 1}, "above 4"),
    ],
)
def test_settings_that_do_not_go_together(settings, cause):
    with pytest.raises(UserError, match=cause):
        registry.choose(settings)(**settings)


def test_the_noise_of_a_guess_lasts_and_costs_no_kl():
    model, episode = random_model(CONFIGS["map"]), random_episode(CONFIGS["map"])
    noise = tf.random.stateless_normal([2, 3, *model.noise_shape], [0, 0])
    path = model.unroll(
        model.observe(episode.context, episode.action, episode.target),
        noise,
        tf.ones([2, 3], tf.bool),
    )
    assert np.array_equal(path.z[..., -8:], np.repeat(noise[:, :1, ..., -8:], 3, 1))
    other = path._replace(z=tf.concat([path.z[..., :-8], 3 * path.z[..., -8:]], -1))
    assert_close(other.log_ratio(), path.log_ratio(), 1e-3)
