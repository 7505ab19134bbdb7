"""A calibrated camera's viewpoint is checked before a picture is drawn for it."""

import numpy as np
import pytest

from snp_tf.inference.local import LocalPredictor
from snp_tf.support.errors import UserError
from tests.helpers import random_model, tiny

LENS = [1.1, 1.1, 0.5, 0.5]
PICTURE = np.zeros((16, 16, 3), np.uint8)


def pose(angles=(100, 10, 40), position=(2, -3, 1)):
    matrix = np.eye(4)
    for plane, angle in zip([(1, 2), (2, 0), (0, 1)], np.radians(angles), strict=True):
        turn = np.eye(4)
        turn[np.ix_(plane, plane)] = [
            [np.cos(angle), -np.sin(angle)],
            [np.sin(angle), np.cos(angle)],
        ]
        matrix = turn @ matrix
    matrix[:3, 3] = position
    return matrix


def viewpoint(matrix, lens=LENS):
    return np.r_[matrix.flat[:12], lens]


@pytest.fixture(scope="module")
def stream():
    """The scene lies five units up the world's z axis."""
    frame = "0,0,5,1,1,0,0,0,1,0,0,0,1"
    config = tiny(viewpoint_size=16, action_size=0, scene_frame=frame, draw_steps=1)
    return LocalPredictor(config, random_model(config)).session(0)


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (viewpoint(pose(), [17.6, 17.6, 8, 8]), "not in pixels"),
        (viewpoint(pose(), [1100, 1100, 0.5, 0.5]), "not in pixels"),
        (viewpoint(pose(), [-1, 1, 0.5, 0.5]), "impossible lens"),
        (viewpoint(pose().T), "transposed"),
        (viewpoint(pose()[:3].T), "transposed"),
        (viewpoint(pose() * [2, 2, 2, 1]), "scaled"),
        (viewpoint(pose() * [1, -1, 1, 1]), "mirrored"),
    ],
)
def test_an_impossible_viewpoint_is_refused(stream, x, cause):
    with pytest.raises(UserError, match=f"^query_x holds .*{cause}"):
        stream.render([viewpoint(pose()), x])
    with pytest.raises(UserError, match=f"^context_x holds .*{cause}"):
        stream.fork(0).step([x], [PICTURE])


def test_real_cameras_and_padding_pass(stream):
    poses = [pose(), np.eye(4), pose((10, -15, 70), (0, 0, 0))]
    queries = [*map(viewpoint, poses), viewpoint(pose(), [30, 30, -0.4, 1.2]), np.full(16, 0.3)]
    assert stream.render(queries).mean.shape == (5, 16, 16, 3)
