import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipelines.worlds.color_shapes import ColorShapes, Scene

WORLD = ColorShapes(64)
BLUE, CYAN, RED, MAGENTA, GREEN, YELLOW = BACK_TO_FRONT = [
    (0, 0, 255), (0, 255, 255), (255, 0, 0), (255, 0, 255), (0, 255, 0), (255, 255, 0),
]  # fmt: skip


def scenes(count, length):
    return [WORLD.simulate(np.random.default_rng(i), length) for i in range(count)]


def painted(form, position, colour):
    return WORLD.draw_map(Scene(np.array(form), np.array([position]), np.array([colour])))[0]


@given(seed=st.integers(0, 2**31), size=st.sampled_from([8, 16, 32, 64, 100]))
def test_views_are_crops_of_the_canvas_at_their_viewpoints(seed, size):
    world = ColorShapes(size)
    episode = world.episode(np.random.default_rng(seed), 4, 3)
    canvases = world.draw_map(world.simulate(np.random.default_rng(seed), 4))
    side = round(130 * size / 64)
    assert canvases.shape == (4, side, side, 3)
    for t, view in np.ndindex(4, 3):
        row, column = np.rint(episode["x"][t, view] * (side - size)).astype(int)
        expected = canvases[t, row : row + size, column : column + size]
        np.testing.assert_array_equal(episode["y"][t, view], expected)


def test_crops_reach_every_row_and_column():
    x = WORLD.episode(np.random.default_rng(0), 10, 200)["x"]
    for axis in range(2):
        assert set(np.rint(x[..., axis] * 66).flat) == set(range(67))


@pytest.mark.parametrize(("form", "share"), [(0, 0.5), (1, 1.0), (2, np.pi / 4)])
def test_forms_fill_their_share_of_a_38_pixel_box(form, share):
    canvas = painted([form, 1], [[10, 20], [92, 92]], [2, 0])
    red = (canvas == RED).all(-1)
    assert red.sum() == red[10:48, 20:58].sum() == pytest.approx(share * 38**2, rel=0.02)
    assert {tuple(pixel) for pixel in canvas.reshape(-1, 3)} == {RED, BLUE, (255, 255, 255)}


def test_later_colours_cover_earlier_ones():
    for pair in np.ndindex(6, 6):
        assert tuple(painted([1, 1], [[0, 0], [9, 9]], pair)[20, 20]) == BACK_TO_FRONT[max(pair)]


def test_shapes_keep_their_own_velocity_and_bounce_only_at_walls():
    reordered = 0
    for scene in scenes(200, 30):
        moves = np.diff(scene.position, axis=0)
        np.testing.assert_allclose(np.linalg.norm(moves, axis=-1), 13)
        np.testing.assert_allclose(abs(moves), np.broadcast_to(abs(moves[0]), moves.shape))
        ahead = scene.position[1:-1] + moves[:-1]
        np.testing.assert_array_equal(moves[1:] * moves[:-1] < 0, (ahead < 0) | (ahead > 92))
        assert 0 <= scene.position.min() <= scene.position.max() <= 92
        reordered += len(set(scene.colour[:, 0] > scene.colour[:, 1])) > 1
    assert reordered > 10


@pytest.mark.parametrize("length", [5, 40])
def test_colours_change_once_within_their_pair_at_a_rate_that_ignores_the_length(length):
    colour = np.stack([scene.colour for scene in scenes(1500, length)])
    changes = np.diff(colour, axis=1) != 0
    assert changes.sum(1).max() == 1
    assert (colour // 2 == colour[:, :1] // 2).all()
    assert changes[:, :4].any(1).mean() == pytest.approx(1 - 0.95**4, abs=0.02)
