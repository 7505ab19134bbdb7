"""Draws parts as convex solids with flat faces, each of one colour, that turn about the z axis.

A face is the plane normal . (p - place) = distance. A ray is inside the solid between the last
face that it enters and the first that it leaves.
"""

import math
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from snp_tf.models.parts.geometry import Views
from snp_tf.models.parts.network import Network, within
from snp_tf.models.parts.splats import Splats, shown_shares
from snp_tf.models.parts.state import FORM_SIZE, Parts
from snp_tf.ops import small
from snp_tf.ops.shapes import sizes

_USUAL_DISTANCE, _FAR = 0.25, 1e3


class Solid(NamedTuple):
    """What `Parts.solid` holds.

    Attributes:
        angle, spin: how far it has turned, and its last turn, in radians [..., K, 1].
        colour: each face's, without its shade, [..., K, F, 3].
        seen: the mass of the patches that this colour is the mean of, [..., K, F, 1].
    """

    angle: tf.Tensor
    spin: tf.Tensor
    colour: tf.Tensor
    seen: tf.Tensor

    @staticmethod
    def size(faces: int) -> int:
        return 2 + 4 * faces if faces else 0

    @classmethod
    def of(cls, parts: Parts) -> Solid:
        angle, spin, faces = tf.split(parts.solid, [1, 1, -1], -1)
        faces = tf.reshape(faces, [*sizes(angle)[:-1], faces.shape[-1] // 4, 4])
        return cls(angle, spin, *tf.split(faces, [3, 1], -1))

    def into(self, parts: Parts) -> Parts:
        faces = tf.concat([self.colour, self.seen], -1)
        faces = tf.reshape(faces, [*sizes(self.angle)[:-1], 4 * faces.shape[-2]])
        return parts._replace(solid=tf.concat([self.angle, self.spin, faces], -1))


class SolidRenderer(keras.layers.Layer):
    def __init__(self, faces: int, width: int, image_size: int) -> None:
        super().__init__()
        self._directions, self._pixel = _spread_over_sphere(faces), 2 / image_size
        self.shaper = Network(FORM_SIZE, width, 4 * faces, gain=0.02)
        self.lighting = self.add_weight((4,), "zeros")
        self.sharpness = self.add_weight((), "zeros")
        self.built = True

    def faces(
        self, form: tf.Tensor, angle: tf.Tensor, frozen: bool = False
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Normals [..., F, 3] and distances [..., F, 1], for `angle` [..., 1]."""
        numbers = tf.reshape(
            self.shaper(form, frozen), [*sizes(form)[:-1], len(self._directions), 4]
        )
        tilt, log_distance = tf.split(numbers, [3, 1], -1)
        x, y, z = tf.unstack(tf.math.l2_normalize(self._directions + tilt, -1), 3, -1)
        cos, sin = tf.cos(angle), tf.sin(angle)
        normal = tf.stack([cos * x - sin * y, sin * x + cos * y, z + 0 * cos], -1)
        return normal, _USUAL_DISTANCE * tf.exp(within(2, log_distance))

    def outline(self, parts: Parts, frozen: bool = False) -> Splats:
        """A splat at the foot of each face's normal."""
        normal, distance = self.faces(parts.form, Solid.of(parts).angle, frozen)
        offset = normal * distance
        offset -= tf.reduce_mean(offset, -2, keepdims=True)
        return Splats(offset, 0 * distance + _USUAL_DISTANCE, 0 * distance, normal)

    def shade(self, normal: tf.Tensor, forward: tf.Tensor) -> tf.Tensor:
        """[..., F, 1], by a light at the camera, whose axis is `forward`, and one that is fixed."""
        facing = -tf.reduce_sum(normal * forward, -1, keepdims=True)
        fixed = tf.reduce_sum(self.lighting[:3] * normal, -1, keepdims=True)
        return tf.exp(2 * (fixed + self.lighting[3] * (facing - 1)))

    def draw(
        self, parts: Parts, views: Views, rows: tf.Tensor, columns: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """As `SplatRenderer.draw`."""
        points = tf.stack(
            [columns[:, None] + 0 * rows[..., None], rows[..., None] + 0 * columns[:, None]], -1
        )
        rays = views.rays(tf.reshape(points, [-1, rows.shape[-1] * columns.shape[-1], 2]))
        solid = Solid.of(parts)
        normal, distance = self.faces(parts.form, solid.angle)
        depth = views.project(parts.place)[1]
        blur = (
            self._pixel
            * depth
            / views.focal[:, None, :1]
            * (0.15 + 0.5 * tf.exp(-4 * self.sharpness))
        )
        cover, share = cast(
            normal, distance, views.origin[:, None] - parts.place, rays[:, None], blur
        )
        lit = solid.colour * self.shade(normal, views.axes[:, None, None, :, 2])
        opacity = cover * tf.sigmoid(12 * parts.presence - 6)
        whole = 1 - tf.exp(tf.reduce_sum(tf.math.log1p(-0.9999 * opacity), 1))[..., None]
        shown = shown_shares(opacity, depth[..., 0])[..., None]
        return whole * tf.reduce_sum(shown * tf.matmul(share, lit, transpose_a=True), 1), whole


def cast(
    normal: tf.Tensor, distance: tf.Tensor, origin: tf.Tensor, rays: tf.Tensor, blur: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """How far a solid covers N rays [..., N], and each face's share of that, [..., F, N].

    The `rays` [..., N, 3] start at `origin` [..., 3], measured from the solid's place. Edges are
    spread over about `blur` [..., 1].
    """
    slope = tf.matmul(normal, rays, transpose_b=True)
    # Lengths along a ray count from where it passes nearest to the solid's place.
    nearest = -tf.reduce_sum(rays * origin[..., None, :], -1)[..., None, :]
    room = (
        distance - tf.reduce_sum(normal * origin[..., None, :], -1, keepdims=True) - slope * nearest
    )
    steepness, enters = abs(slope) + 1e-4, slope < 0
    # Without the margin, a face that is edge on would draw a line across the whole picture.
    reach = tf.stop_gradient(room / (steepness + 0.05))

    def first(among: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The room and the steepness of the face that bounds the ray most tightly."""
        candidates = tf.where(among, reach, _FAR)
        is_first = tf.cast(candidates <= tf.reduce_min(candidates, -2, keepdims=True), tf.float32)
        return tf.reduce_sum(is_first * room, -2), tf.reduce_sum(is_first * steepness, -2)

    (room_in, steep_in), (room_out, steep_out) = first(enters), first(~enters)
    # The most by which any point of the ray is inside both faces.
    inside = (room_in * steep_out + room_out * steep_in) / (steep_in + steep_out)
    entry = tf.stop_gradient((tf.minimum(inside, 0) - room_in) / steep_in)[..., None, :]
    logits = (slope * entry - room) / blur[..., None] + 20 * tf.minimum(-slope, 0)
    return tf.sigmoid(inside / blur), small.softmax(logits, -2)


def _spread_over_sphere(count: int) -> np.ndarray:
    """[count, 3]: a Fibonacci lattice."""
    z, turn = np.linspace(1, -1, count), math.pi * (3 - 5**0.5) * np.arange(count)
    across = np.sqrt(1 - z**2)
    return np.stack([across * np.cos(turn), across * np.sin(turn), z], -1).astype("f")
