"""The 3D worlds. Pictures are checked against rays cast from the stored cameras."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest

from data_pipelines import generate
from data_pipelines.episodes.episode_set import open_set
from data_pipelines.episodes.reader import stored_episodes
from data_pipelines.worlds import WorldSettings, gl
from data_pipelines.worlds.base import PALETTE, palette_index
from data_pipelines.worlds.solids import ColorCube, MultiObject
from tests.helpers import assert_refused, snapshot
from trainers.evaluation.hidden_face import hidden_face, shares

STEPS = np.array([[-0.4, 0, 0], [0.4, 0, 0], [0, 0.4, 0], [0, -0.4, 0]])
STEPS = np.concatenate([STEPS, [[0, 0, -np.pi / 6], [0, 0, np.pi / 6]]])


def scenes(world, count=150, length=30):
    made = [world.simulate(np.random.default_rng(i), length) for i in range(count)]
    one_hot = np.stack([world.actions(scene) for scene in made])
    place = np.stack([scene.place for scene in made])
    return place, one_hot.reshape(*place.shape[:3], -1)


@pytest.mark.parametrize("kind", [ColorCube, MultiObject])
def test_action_t_leads_into_step_t_and_all_are_as_likely(kind):
    place, one_hot = scenes(kind(8, jitter=False))
    choices = one_hot.shape[-1]
    assert (one_hot.sum(-1) == 1).all()
    np.testing.assert_allclose(np.diff(place, axis=1), one_hot[:, 1:] @ STEPS[:choices], atol=1e-9)
    # Away from the arena's limits, no move is redrawn for leaving it.
    free = abs(place[:, :-1, :, :2]).max(-1) < 0.5
    np.testing.assert_allclose(one_hot[:, 1:][free].mean(0), 1 / choices, atol=0.03)


@pytest.mark.parametrize(("kind", "turns"), [(ColorCube, True), (MultiObject, False)])
def test_jitter_is_a_quarter_of_a_move_and_the_action_does_not_reveal_it(kind, turns):
    place, one_hot = scenes(kind(8, jitter=True))
    noise = np.diff(place, axis=1) - one_hot[:, 1:] @ STEPS[: one_hot.shape[-1]]
    np.testing.assert_allclose(noise.std((0, 1, 2)), [0.1, 0.1, turns * np.pi / 24], rtol=0.08)
    for action in range(one_hot.shape[-1]):
        assert abs(noise[one_hot[:, 1:, :, action] == 1].mean(0)).max() < 0.02


def test_a_share_of_the_episodes_may_have_jitter():
    moves = scenes(MultiObject(8, jitter=True, jitter_share=0.25))[0] / 0.4
    off_lattice = (abs(moves - moves.round()) > 1e-6).any((2, 3))
    assert (off_lattice.all(1) == off_lattice.any(1)).all()
    assert off_lattice.mean() == pytest.approx(0.25, abs=0.08)
    assert "jitter_share" not in WorldSettings("multi_object", jitter=True).recipe
    with pytest.raises(ValueError, match="needs --jitter"):
        WorldSettings("multi_object", jitter_share=0.5)


@pytest.mark.parametrize("kind", [ColorCube, MultiObject])
def test_solid_colour_is_the_foreground_unless_it_is_faded_or_blended(kind):
    world, _, arrays = photographed(kind, views=4)
    pictures = arrays["y"] / 255
    assert np.array_equal(palette_index(pictures) >= 0, world.foreground(arrays["y"]))
    assert (palette_index(0.5 * pictures + 0.25) == -1).all()
    assert palette_index(np.array([[0.6, 0, 0], [0.8, 0.4, 0], [0, 0, 0.1]])).tolist() == [
        2,
        -1,
        -1,
    ]


def test_the_hidden_faces_shares():
    truth = np.full((30, 4, 4, 3), 0.5)
    truth[:, :2] = red = [0.7, 0, 0]
    samples = np.stack([truth] * 4)
    samples[0, :12, :2], samples[1, :12, :2] = [0, 0, 1], [0.4, 0.3, 0.3]
    samples[2, 21:, :2], samples[3, 4, 0] = [0, 1, 0], 0.5
    assert shares(samples, truth, 2) == {"painted": 0.5, "varied": 1, "kept": 0.875}
    samples[0, :, :2] = red
    assert shares(samples, truth, 2)["varied"] == 0


@pytest.mark.parametrize("jitter", [False, True])
@pytest.mark.parametrize(("kind", "limit"), [(ColorCube, 0.8), (MultiObject, 1.2)])
def test_solids_stay_in_the_arena_and_apart(kind, limit, jitter):
    floor = scenes(kind(8, jitter))[0][..., :2]
    assert limit - 0.01 < abs(floor).max() <= limit + 1e-9
    for one, other in itertools.combinations(range(floor.shape[2]), 2):
        assert 0.76 <= abs(floor[:, :, one] - floor[:, :, other]).max(-1).min() < 0.81


def rays(arrays, t, view):
    """The camera's place, and a direction [H, W, 3] through each pixel's centre."""
    rows, columns = np.indices(arrays["y"].shape[2:4]) + 0.5
    pixels = np.stack([columns, rows, np.ones_like(rows)], -1)
    pose = arrays["pose"][t, view]
    return pose[:3, 3], pixels @ np.linalg.inv(arrays["intrinsics"]).T @ pose[:3, :3].T


def hit_box(origin, directions, place, half):
    """Where rays meet a cube on the floor, and on which face: +x, +y, -x, -y or the top."""
    cos, sin = np.cos(place[2]), np.sin(place[2])
    turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    origin, directions = (origin - [*place[:2], half]) @ turn, directions @ turn
    ends = np.stack([(side - origin) / directions for side in (-half, half)])
    axis = ends.min(0).argmax(-1)
    backwards = np.take_along_axis(directions, axis[..., None], -1)[..., 0] > 0
    return ends.min(0).max(-1) < ends.max(0).min(-1), np.where(axis == 2, 4, axis + 2 * backwards)


def hit_cylinder(origin, directions, place, radius, height):
    offset, flat = origin[:2] - place[:2], directions[..., :2]
    speed, toward = (flat**2).sum(-1), -flat @ offset
    reach = toward**2 - speed * (offset @ offset - radius**2)
    near, far = ((toward + sign * np.sqrt(abs(reach))) / speed for sign in (-1, 1))
    top, bottom = ((level - origin[2]) / directions[..., 2] for level in (height, 0))
    return (reach > 0) & (np.maximum(near, top) < np.minimum(far, bottom))


def hit_sphere(origin, directions, place, radius):
    off_axis = np.cross(directions, [*place[:2], radius] - origin)
    return np.linalg.norm(off_axis, axis=-1) < radius * np.linalg.norm(directions, axis=-1)


def photographed(kind, size=64, views=35):
    """More views than one sheet holds."""
    world = kind(size, jitter=True)
    arrays = world.episode(np.random.default_rng(5), 3, views)
    return world, world.simulate(np.random.default_rng(5), 3), arrays


@pytest.mark.parametrize("size", [64, 100])
def test_stored_cameras_see_each_face_of_the_cube_where_it_is_drawn(size):
    world, scene, arrays = photographed(ColorCube, size)
    assert len(set(scene.colour)) == 5
    brightness = set()
    for t, view in np.ndindex(arrays["x"].shape[:2]):
        hit, face = hit_box(*rays(arrays, t, view), scene.place[t, 0], 0.55)
        picture = arrays["y"][t, view]
        drawn = world.foreground(picture)
        assert hit.sum() > 100
        assert (hit != drawn).sum() <= 3
        wrong = ((picture > 0) != (PALETTE[scene.colour[face]] > 0)).any(-1)
        assert (wrong & hit & drawn).sum() <= 3
        brightness |= set(picture[drawn].max(-1))
    assert min(brightness) >= 127
    assert max(brightness) - min(brightness) > 60


def test_stored_cameras_see_the_three_objects_where_they_are_drawn():
    world, scene, arrays = photographed(MultiObject)
    for t, view in np.ndindex(arrays["x"].shape[:2]):
        cast, (sphere, cylinder, cube) = rays(arrays, t, view), scene.place[t]
        hits = np.stack([
            hit_sphere(*cast, sphere, 0.38),
            hit_cylinder(*cast, cylinder, 0.38, 1.0),
            hit_box(*cast, cube, 0.38)[0],
        ])  # fmt: skip
        picture = arrays["y"][t, view]
        # Round solids are drawn with flat facets.
        assert (hits.any(0) != world.foreground(picture)).sum() <= 0.06 * hits.any(0).sum()
        for hit, colour in zip(hits, PALETTE[scene.colour], strict=True):
            alone = hit & (hits.sum(0) == 1) & world.foreground(picture)
            assert ((picture[alone] > 0) != (colour > 0)).any(-1).sum() <= 2


def test_the_floor_and_four_walls_are_told_apart_and_viewpoints_match_poses():
    world, _, arrays = photographed(ColorCube)
    cos, sin, angle = arrays["x"][0].T
    np.testing.assert_allclose([cos, sin], [np.cos(angle), np.sin(angle)], atol=1e-6)
    np.testing.assert_allclose(arrays["pose"][0, :, :2, 3].T / 3.6373, [cos, sin], atol=1e-4)
    empty, surfaces = world.background(arrays["x"][0]), []
    for view, picture in enumerate(arrays["y"][0]):
        behind = ~world.foreground(picture)
        np.testing.assert_array_equal(empty[view][behind], picture[behind])
        origin, directions = rays(arrays, 0, view)
        distances = (np.array([[4, 4, 99], [-4, -4, 0]])[:, None, None] - origin) / directions
        distances = np.concatenate(np.where(distances > 0, distances, np.inf), -1)
        surfaces.append(distances.argmin(-1))
    assert not world.foreground(empty).any()
    seen = [empty[np.array(surfaces) == surface].astype(int) for surface in (0, 1, 3, 4, 5)]
    colours = [np.median(pixels, 0) for pixels in seen]
    assert all((abs(p - c).max(1) <= 1).mean() > 0.99 for p, c in zip(seen, colours, strict=True))
    assert min(abs(a - b).max() for a, b in itertools.combinations(colours, 2)) > 30


def test_the_map_has_x_to_the_right_and_y_up():
    world = ColorCube(64, jitter=False)
    scene = world.simulate(np.random.default_rng(0), 20)
    centres = [np.argwhere(mask).mean(0) for mask in world.foreground(world.draw_map(scene))]
    row, column = np.transpose(centres)
    assert np.corrcoef(column, scene.place[:, 0, 0])[0, 1] > 0.98
    assert np.corrcoef(row, scene.place[:, 0, 1])[0, 1] < -0.98


@pytest.mark.parametrize("seed", range(5))
def test_the_hidden_face_is_shown_at_steps_10_to_12_and_not_before(seed):
    world, rng = ColorCube(32, jitter=True), np.random.default_rng(seed)
    scene = world.simulate(rng, 30)
    script, cameras = hidden_face(world, scene, rng)
    _, pictures, count = script.render_context(world, scene, rng)

    def area(pictures):
        same = ((pictures > 0) == (PALETTE[scene.colour[0]] > 0)).all(-1)
        return same.sum((1, 2, 3))

    assert np.flatnonzero(count).tolist() == [0, 1, 2, 3, 4, 10, 11, 12]
    assert not area(pictures[:5]).any()
    assert area(pictures[10:13]).min() > 15
    assert area(world.render(scene, cameras["hidden face"][:, None])).min() > 15
    assert not area(world.render(scene, cameras["other faces"][:, None])).any()


FLAGS = ["--world=multi_object", "--jitter", "--episodes=20", "--length=2", "--image_size=16"]


def test_workers_do_not_change_the_episodes_and_cameras_are_stored(tmp_path):
    for workers in (1, 3):
        generate.main([*FLAGS, f"--workers={workers}", f"--output={tmp_path / str(workers)}"])
    assert set(snapshot(tmp_path / "1").values()) == set(snapshot(tmp_path / "3").values())
    stored = next(stored_episodes(open_set(tmp_path / "3"), "test").as_numpy_iterator())
    expected = MultiObject(16, jitter=True).episode(np.random.default_rng([0, 1, 0]), 2, 20)
    assert set(stored) == {"x", "y", "action", "pose", "intrinsics"}
    np.testing.assert_equal(stored, expected)


@pytest.mark.skipif(sys.platform != "linux", reason="EGL and OSMesa are for Linux")
@pytest.mark.slow
def test_osmesa_takes_over_quietly_where_egl_has_no_driver(tmp_path):
    broken = {"MUJOCO_GL": "egl", "__EGL_VENDOR_LIBRARY_FILENAMES": str(tmp_path / "absent.json")}
    command = [sys.executable, "-m", "data_pipelines.generate", *FLAGS, f"--output={tmp_path}"]
    result = subprocess.run(command, env=os.environ | broken, capture_output=True, text=True)
    assert all("%|" in line for line in result.stderr.splitlines() if line), result.stderr
    pictures = next(iter(stored_episodes(open_set(tmp_path), "test")))["y"]
    expected = MultiObject(16, jitter=True).episode(np.random.default_rng([0, 1, 0]), 2, 20)["y"]
    assert (abs(pictures.numpy().astype(int) - expected) > 2).mean() < 0.01


def test_without_any_back_end_the_package_to_install_is_named(tmp_path, monkeypatch):
    monkeypatch.delenv("MUJOCO_GL", raising=False)
    monkeypatch.setattr(gl, "_BACK_ENDS", ["disable"])
    gl.import_mujoco.cache_clear()
    flags = [*FLAGS, f"--output={tmp_path / 'data'}"]
    assert_refused(generate.main, flags, "apt install libegl1", tmp_path)
