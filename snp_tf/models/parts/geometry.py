"""Every kind of camera as a pinhole, in units where a view reaches 1 to each side of the scene.

A point in a picture is (column, row), from -1 to 1.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from snp_tf.layers.cameras import Pinhole
from snp_tf.models import scenes
from snp_tf.models.configs import CameraConfig
from snp_tf.ops import small
from snp_tf.ops.shapes import sizes
from snp_tf.support.frames import CENTRE_HEIGHT, HALF_VIEW, read_frame

# A camera this far above a flat scene sees no perspective.
_FAR = 1e4
_MIDDLE = np.array([0.5, 0.5], np.float32)


class Views(NamedTuple):
    """Cameras: `axes` [..., 3, 3], whose columns point right, down and forward, their `origin`
    [..., 3], and the `focal` lengths and the `middle` of their pictures [..., 2].
    """

    axes: tf.Tensor
    origin: tf.Tensor
    focal: tf.Tensor
    middle: tf.Tensor

    @classmethod
    def unpack(cls, numbers: tf.Tensor) -> Views:
        """From [..., 16]."""
        axes, *rest = tf.split(numbers, [9, 3, 2, 2], -1)
        return cls(tf.reshape(axes, [*sizes(axes)[:-1], 3, 3]), *rest)

    def pack(self) -> tf.Tensor:
        return tf.concat([tf.reshape(self.axes, [*sizes(self.origin)[:-1], 9]), *self[1:]], -1)

    def project(self, places: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Places [..., N, 3] -> their points in the picture [..., N, 2] and depths [..., N, 1]."""
        seen = small.product(places - self.origin[..., None, :], self.axes)
        sideways, depth = tf.split(seen, [2, 1], -1)
        depth = tf.maximum(depth, 0.3)
        return self.focal[..., None, :] * sideways / depth + self.middle[..., None, :], depth

    def rays(self, points: tf.Tensor | np.ndarray) -> tf.Tensor:
        """Points of the pictures [..., N, 2] -> the directions of their rays, [..., N, 3]."""
        return tf.linalg.matrix_transpose(self.ray_columns(points))

    def ray_columns(self, points: tf.Tensor | np.ndarray) -> tf.Tensor:
        """The same, as [..., 3, N]."""
        rays = small.product(self._unprojection(), _homogeneous(points), True, True)
        return tf.math.l2_normalize(rays, -2)

    def moments(self, points: tf.Tensor | np.ndarray) -> tf.Tensor:
        """origin x ray, [..., N, 3], for rays that are one unit deep."""
        matrix = self._unprojection()
        origin = tf.broadcast_to(self.origin[..., None, :], sizes(matrix))
        return small.product(_homogeneous(points), tf.linalg.cross(origin, matrix))

    def _unprojection(self) -> tf.Tensor:
        """The matrix [..., 3, 3] that takes (column, row, 1) to a ray."""
        right, down, forward = tf.unstack(self.axes, 3, -1)
        sideways = tf.stack([right, down], -2) / self.focal[..., None]
        ahead = forward - tf.reduce_sum(self.middle[..., None] * sideways, -2)
        return tf.concat([sideways, ahead[..., None, :]], -2)


class Rig(NamedTuple):
    """What a user's viewpoints mean.

    Attributes:
        views: turns viewpoints [P, Dx] into `Views`.
        to_user, user_origin: a place p is `p @ to_user + user_origin` in the user's coordinates.
        reach: no part goes further from the centre than this, along each axis.
    """

    views: Callable[[tf.Tensor], Views]
    to_user: np.ndarray
    user_origin: np.ndarray
    reach: tuple[float, float, float] = (2.0, 2.0, 2.0)

    @property
    def is_flat(self) -> bool:
        return not self.reach[2]


def rig(config: CameraConfig) -> Rig:
    if config.camera == "fixed":
        # A user's place is (column, row) over the picture's side.
        to_user = np.eye(3, 2, dtype=np.float32) / 2
        return Rig(
            lambda x: _from_afar(tf.zeros([sizes(x)[0], 2])), to_user, _MIDDLE, (2.0, 2.0, 0.0)
        )
    if config.camera == "crop":
        # Like a viewpoint, it is (row, column), but over the canvas's side.
        share = config.crop_share
        to_user = np.array([[0, share / 2], [share / 2, 0], [0, 0]], "f")
        farthest, edge = 1 / share - 1, max(2.0, 1 / share)
        return Rig(
            lambda x: _from_afar((2 * x[:, ::-1] - 1) * farthest),
            to_user,
            _MIDDLE,
            (edge, edge, 0.0),
        )
    if config.camera == "ring":
        ring, pitch = scenes.ring(config, 1, 1), math.radians(config.ring_pitch)
        distance = math.hypot(config.ring_radius, config.ring_height)
        unit = distance * math.tan(math.radians(config.ring_field_of_view / 2))
        height = config.ring_height - distance * math.sin(pitch)
        return _calibrated(ring, height, unit, np.eye(3), np.zeros(3))
    origin, scale, turn = read_frame(config.scene_frame)
    pinhole = Pinhole(1, 1, config.in_scene)
    return _calibrated(pinhole, CENTRE_HEIGHT, HALF_VIEW, turn / scale, origin)


def _calibrated(
    camera: Pinhole, height: float, unit: float, to_user: np.ndarray, origin: np.ndarray
) -> Rig:
    """The scene's centre is at `height`. The camera's p is the user's `p @ to_user + origin`."""
    centre = np.array([0, 0, height], np.float32)

    def views(x: tf.Tensor) -> Views:
        pose, lens = camera.calibration(x)
        # Padding has a focal length of zero.
        focal = tf.maximum(2 * lens[:, :2], 1e-2)
        return Views(pose[..., :3], (pose[..., 3] - centre) / unit, focal, 2 * lens[:, 2:] - 1)

    return Rig(views, (unit * to_user).astype("f"), (centre @ to_user + origin).astype("f"))


def _from_afar(centre: tf.Tensor) -> Views:
    """Cameras that look along z at `centre` [P, 2]."""
    origin = tf.pad(centre, [[0, 0], [0, 1]], constant_values=-_FAR)
    ones = tf.ones_like(centre)
    return Views(tf.eye(3, batch_shape=sizes(centre)[:1]), origin, _FAR * ones, 0 * ones)


def solve(matrix: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    """matrix^-1 right, for symmetric [..., 3, 3] and [..., 3, C]. XLA fuses Cramer's rule."""
    first, second, third = tf.unstack(matrix, 3, -2)
    pairs = (second, third), (third, first), (first, second)
    adjugate = [tf.linalg.cross(*pair) for pair in pairs]
    determinant = tf.reduce_sum(first * adjugate[0], -1)[..., None, None]
    return (
        tf.reduce_sum(tf.stack(adjugate, -2)[..., None] * right[..., None, :, :], -2) / determinant
    )


def _homogeneous(points: tf.Tensor | np.ndarray) -> tf.Tensor:
    return tf.concat([points, tf.ones_like(points[..., :1])], -1)
