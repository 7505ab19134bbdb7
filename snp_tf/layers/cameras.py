"""How a view relates to the map of the world. Views and maps have the coordinates of `sampling`."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np
import tensorflow as tf

from snp_tf.layers.sampling import grid
from snp_tf.ops.shapes import sizes

# A coordinate outside every view and map.
_NOWHERE = 10.0


class Camera(Protocol):
    """The world has `planes` maps, one above the other. x is [P, Dx], and no gradient is needed."""

    planes: int
    cell_features: int
    ray_features: int

    def project(self, x: tf.Tensor, side: int) -> tuple[tf.Tensor, tf.Tensor]:
        """Where each cell of each plane is in the view, [P, side^2, planes, 2], and features."""

    def cast(self, x: tf.Tensor, side: int) -> tuple[tf.Tensor, tf.Tensor]:
        """Where each of side^2 rays meets each plane, [P, side^2, planes, 2], and features."""


class Crop:
    """A view is a window on a canvas. x is its top-left (row, column), from 0 to 1.

    Args:
        share: the window's side over the canvas's.
    """

    planes, cell_features, ray_features = 1, 0, 0

    def __init__(self, share: float) -> None:
        self.share = share

    def centre(self, x: tf.Tensor) -> tf.Tensor:
        """The window's centre on the map, [P, 2]."""
        return (2 * x - 1) * (1 - self.share)

    def project(self, x: tf.Tensor, side: int) -> tuple[tf.Tensor, tf.Tensor]:
        places = (grid(side) - self.centre(x)[:, None]) / self.share
        return places[:, :, None], places[..., :0]

    def cast(self, x: tf.Tensor, side: int) -> tuple[tf.Tensor, tf.Tensor]:
        places = self.centre(x)[:, None] + self.share * grid(side)
        return places[:, :, None], places[..., :0]


class Pinhole:
    """Any calibrated camera, in a world whose z is up. A map's rows are x and its columns y.

    x is the top three rows of the camera-to-world matrix, whose axes point right, down and forward,
    and then (fx, fy, cx, cy) over the image's side.

    Args:
        reach: the map covers x and y within this distance of 0.
        height: the z of its highest plane.
        in_scene: turns a user's viewpoints [P, 16] into such an x.
    """

    planes, cell_features, ray_features = 4, 3, 8

    def __init__(self, reach: float, height: float, in_scene: Callable = tf.identity) -> None:
        self._in_scene, self._reach = in_scene, reach
        self._heights = np.linspace(0.05, 1, self.planes, dtype=np.float32) * height

    def calibration(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Camera-to-world matrices [P, 3, 4], and (fx, fy, cx, cy) [P, 4]."""
        x = self._in_scene(x)
        return tf.reshape(x[:, :12], [-1, 3, 4]), x[:, 12:]

    def project(self, x: tf.Tensor, side: int) -> tuple[tf.Tensor, tf.Tensor]:
        """The features are the direction in which the camera sees the cell."""
        axes, origin, focal, middle = self._parts(x)
        floor = np.repeat(self._reach * grid(side), self.planes, 0)
        lines = np.column_stack([floor, np.tile(self._heights, side * side)]) - origin
        sideways, depth = tf.split(lines @ axes, [2, 1], -1)
        places = tf.reverse(focal * sideways / tf.maximum(depth, 1e-3) + middle, [2])
        ahead = tf.cast(depth > 1e-3, tf.float32)
        places = ahead * places + (1 - ahead) * _NOWHERE
        directions = tf.math.l2_normalize(lines[:, :: self.planes], -1)
        return tf.reshape(places, [-1, side * side, self.planes, 2]), 3 * directions

    def cast(self, x: tf.Tensor, side: int) -> tuple[tf.Tensor, tf.Tensor]:
        """The features are the ray's line and origin, from which a background can be told."""
        axes, origin, focal, middle = self._parts(x)
        sideways = tf.math.divide_no_nan(grid(side)[:, ::-1] - middle, focal)
        local = tf.pad(sideways, [[0, 0], [0, 0], [0, 1]], constant_values=1)
        rays = tf.math.l2_normalize(tf.matmul(local, axes, transpose_b=True), -1)
        origin = tf.broadcast_to(origin, sizes(rays))
        (*flat_rays, rise), (*flat_origin, height) = (tf.split(v, 3, -1) for v in (rays, origin))
        distance = tf.math.divide_no_nan(self._heights - height, rise)
        hit = tf.cast(distance > 0, tf.float32)
        places = [
            hit * (start + distance * ray) / self._reach + (1 - hit) * _NOWHERE
            for start, ray in zip(flat_origin, flat_rays, strict=True)
        ]
        moment = tf.linalg.cross(origin, rays) * (1.5 / self._reach)
        features = [3 * rays, moment, *(start / (2 * self._reach) for start in flat_origin)]
        return tf.stack(places, -1), tf.concat(features, -1)

    def _parts(self, x: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """Axes [P, 3, 3], origin [P, 1, 3], and focal lengths and middle [P, 1, 2] in the view."""
        pose, lens = self.calibration(x)
        return pose[..., :3], pose[:, None, :, 3], 2 * lens[:, None, :2], 2 * lens[:, None, 2:] - 1


class Ring(Pinhole):
    """Cameras on a circle round the z axis, which look in and down. x begins (cos u, sin u).

    They are `radius` from the axis and at a z of `elevation`. Angles are in degrees.
    """

    def __init__(
        self,
        reach: float,
        height: float,
        *,
        radius: float,
        elevation: float,
        pitch: float,
        field_of_view: float,
    ) -> None:
        super().__init__(reach, height)
        self._radius, self._elevation, self._pitch = radius, elevation, math.radians(pitch)
        self._focal = 0.5 / math.tan(math.radians(field_of_view / 2))

    def calibration(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        cos, sin, focal = x[:, 0], x[:, 1], self._focal
        level, drop = math.cos(self._pitch), math.sin(self._pitch)
        one, radius = tf.ones_like(cos), self._radius
        rows = [
            [-sin, drop * cos, -level * cos, radius * cos],
            [cos, drop * sin, -level * sin, radius * sin],
            [0 * one, -level * one, -drop * one, self._elevation * one],
        ]
        return tf.transpose(tf.stack(rows), [2, 0, 1]), one[:, None] * [focal, focal, 0.5, 0.5]
