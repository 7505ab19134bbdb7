"""What stands still: a colour for every ray, with a tint that each episode has of its own.

    colour(ray) = base(ray) + sum_j region_j(ray) tint_j

A network gives the base and the regions. It reads the ray's Plücker coordinates, in which a
straight edge is a linear boundary, and the textures of three planes where the ray meets them. An
episode's tints are fitted to its pictures by least squares, whose sums add up over its views.
"""

import functools
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from snp_tf.layers.sampling import centres
from snp_tf.models.parts.geometry import Rig, Views, solve
from snp_tf.models.parts.network import Network
from snp_tf.ops import small
from snp_tf.ops.shapes import sizes
from snp_tf.support.errors import UserError

PLANES, REGIONS = 3, 3
TINT_SUMS = (REGIONS, REGIONS + 3)
_TEXTURE_DEPTH, _RAYS_ACROSS = 4, 6
_RIDGE = 0.1
# a x b = (a . _CROSS) @ b.
_CROSS = np.cross(np.eye(3)[:, None], np.eye(3)).swapaxes(1, 2).astype("f")
_SWEPT_PIXELS, _SWEPT_SIDE = 50_000, 48


class Background(keras.layers.Layer):
    def __init__(self, rig: Rig, image_size: int, width: int) -> None:
        super().__init__()
        self._rig, self._image_size, self._side = rig, image_size, min(5 * image_size // 2, 320)
        self.texture = self.add_weight((PLANES * self._side**2 * _TEXTURE_DEPTH,), "zeros")
        # Each plane's two axes and its normal, and its distance from the centre along the normal.
        self.frames = self.add_weight((PLANES, 3, 3), "zeros", trainable=False)
        self.frames.assign([_frame(axis) for axis in (2, 1, 0)])
        self.heights = self.add_weight((PLANES,), "zeros", trainable=False)
        self.shifts = self.add_weight((PLANES, 3), "zeros")
        inputs = 6 + PLANES * (_TEXTURE_DEPTH + 2)
        self.network = Network(inputs, width, width, 3 + REGIONS, gain=0.05, activation=tf.nn.relu)
        self.built = True

    def colours(self, views: Views, points: Any, tint: tf.Tensor) -> tf.Tensor:
        """The colours [P, N, 3] at `points` [P, N, 2] of P pictures, whose tints are [P, J, 3]."""
        return tinted(*self.base_and_regions(views, points), tint)

    def tint_sums(self, views: Views, pictures: tf.Tensor) -> tf.Tensor:
        """The normal equations of each picture's tints, [P, *TINT_SUMS], from a few of its pixels.

        Pixels are weighted down by how badly they fit, so that moving things hardly count.
        """
        side = self._image_size
        chosen = np.int32((centres(_RAYS_ACROSS) + 1) * side / 2)
        pixels = tf.gather(tf.gather(pictures, chosen, axis=1), chosen, axis=2)
        points = np.stack(np.meshgrid(*[centres(side)[chosen]] * 2), -1).reshape(-1, 2)
        base, regions = self.base_and_regions(views, points)
        missing = tf.reshape(pixels, sizes(base)) - base
        weighted, both = regions, tf.concat([regions, missing], -1)
        for tolerance in (0.2, 0.1, 0.05):
            sums = small.product(weighted, both, transpose_a=True)
            left = missing - small.product(regions, tints(sums))
            error = tf.reduce_sum(tf.square(left), -1, keepdims=True)
            weighted = regions / (1 + error / tolerance**2)
        return tf.stop_gradient(small.product(weighted, both, transpose_a=True))

    def adapt(self, x: np.ndarray, y: np.ndarray, series: np.ndarray, time: np.ndarray) -> None:
        """A plane sweep: each plane goes where a texture explains most of what is left to explain.

        Gradients alone would not find a floor with a repeating pattern.
        """
        if x.shape[1] == 1 and np.ptp(x):
            raise UserError(
                "A fixed camera has one viewpoint, and the data's x varies. Use --design=paper."
            )
        rng, count = np.random.default_rng(0), min(_SWEPT_PIXELS, 32 * len(x))
        view = rng.integers(len(x), size=count)
        row, column = rng.integers(self._image_size, size=(2, count))
        views = self._rig.views(tf.constant(x[view]))
        rays = views.rays(centres(self._image_size)[np.stack([column, row], -1)][:, None])
        origin, rays = views.origin.numpy().T, rays.numpy()[:, 0].T
        colours = np.ascontiguousarray(y[view, row, column].T) / np.float32(255)
        # What the direction explains, such as a sky, is left to the network.
        sky = _swept_cells(rays[:2] / (1 + abs(rays[2])))
        left = _unexplained(colours - colours.mean(1, keepdims=True), sky)
        along = [(_frame(axis) @ origin, _frame(axis) @ rays) for axis in range(3)]

        @functools.cache
        def cells(axis: int, height: float) -> np.ndarray:
            return _swept_cells(_texels(*along[axis], np.float32(height))[0].numpy())

        def after(plane: tuple[int, float]) -> np.ndarray:
            return _unexplained(left, cells(*plane))

        def error(plane: tuple[int, float]) -> float:
            return float(np.square(after(plane)).mean())

        planes = []
        for _ in range(PLANES):
            coarse = [(axis, height) for axis in (2, 1, 0) for height in np.linspace(-2, 2, 41)]
            axis, height = min(coarse, key=error)
            planes.append(min(((axis, height + d) for d in np.linspace(-0.06, 0.06, 7)), key=error))
            left = after(planes[-1])
        self.frames.assign([_frame(axis) for axis, _ in planes])
        self.heights.assign([height for _, height in planes])

    def base_and_regions(self, views: Views, points: Any) -> tuple[tf.Tensor, tf.Tensor]:
        """[P, N, 3] and [P, N, J]. Until the network, the N rays are the last axis: arithmetic
        that broadcasts along a short one is several times slower."""
        rays, origin = views.ray_columns(points), views.origin[:, :, None]
        first, second, normal = tf.unstack(self.frames.value, 3, 1)
        tilt_first, tilt_second, lift = tf.split(self.shifts.value, 3, 1)
        normal += 0.02 * (tilt_first * first + tilt_second * second)
        axes, heights = tf.stack([first, second, normal])[:, None], self.heights[:, None]
        start, direction = (small.product(axes, vectors) for vectors in (origin, rays))
        texels, hit = _texels(start, direction, heights + 0.1 * lift)
        places = tf.stop_gradient(tf.stack(tf.unstack(texels), 2))
        of_planes = hit[:, :, None] * tf.concat([5 * self._sample(texels), 6 * places], 2)
        count, _, points = sizes(rays)
        of_planes = tf.reshape(of_planes, [count, PLANES * (_TEXTURE_DEPTH + 2), points])
        moments = small.product(tf.reduce_sum(origin[..., None] * _CROSS, 1), rays)
        features = tf.linalg.matrix_transpose(tf.concat([3 * rays, 3 * moments, of_planes], 1))
        base, regions = tf.split(self.network(features), [3, REGIONS], -1)
        return 0.4 + 0.3 * base, 0.3 * regions

    def _sample(self, texels: tf.Tensor) -> tf.Tensor:
        """[2, P, planes, N] -> [P, planes, C, N], with a gradient for the place, which moves the
        plane. It is bilinear."""
        side, table = self._side, tf.reshape(self.texture, [-1, _TEXTURE_DEPTH])
        cells = (texels + 1) * ((side - 1.01) / 2)
        down, across = tf.unstack((cells - tf.floor(cells))[:, :, :, None])
        row, column = tf.unstack(tf.clip_by_value(tf.cast(cells, tf.int32), 0, side - 2))
        steps = np.add.outer([0, 1, side, side + 1], side**2 * np.arange(PLANES))[:, None, :, None]
        corners = tf.gather(table, row * side + column + np.int32(steps))
        a, b, c, d = tf.unstack(tf.linalg.matrix_transpose(corners))
        upper, lower = a + across * (b - a), c + across * (d - c)
        return upper + down * (lower - upper)


def tinted(base: tf.Tensor, regions: tf.Tensor, tint: tf.Tensor) -> tf.Tensor:
    return base + small.product(regions, tint)


def tints(sums: tf.Tensor) -> tf.Tensor:
    """[..., *TINT_SUMS] -> [..., J, 3]. They are zero before any picture is seen."""
    gram, moments = tf.split(sums, [REGIONS, 3], -1)
    ridge = _RIDGE + 1e-3 * tf.linalg.trace(gram)[..., None, None]
    return solve(gram + ridge * np.eye(REGIONS, dtype=np.float32), moments)


def _frame(axis: int) -> np.ndarray:
    return np.roll(np.eye(3, dtype=np.float32), 2 - axis, 0)


def _texels(origin: Any, rays: Any, height: Any) -> tuple[tf.Tensor, tf.Tensor]:
    """Where rays meet a plane, with all of it drawn into -1 to 1, and whether they meet it.

    `origin` and `rays` are [3, ...], along the plane's two axes and its normal.
    """
    slope = rays[2]
    distance = (height - origin[2]) * slope / (slope * slope + 1e-6)
    places = origin[:2] + distance * rays[:2]
    return places * tf.math.rsqrt(places * places + 4), tf.cast(distance > 0, tf.float32)


def _swept_cells(texels: np.ndarray) -> np.ndarray:
    """Texels [2, P] -> their cells in a coarse texture."""
    row, column = np.int16((texels + 1) * (_SWEPT_SIDE / 2)).clip(0, _SWEPT_SIDE - 1)
    return row * _SWEPT_SIDE + column


def _unexplained(colours: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Each colour [3, P] less the mean of the others that fall in its cell."""
    cells = cells.astype(np.intp)
    sums = np.stack([np.bincount(cells, channel).take(cells) for channel in colours])
    return colours - (sums - colours) * (1 / (np.bincount(cells) + 1)).take(cells)
