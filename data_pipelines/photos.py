"""Turns a photo, its pose and its lens into a view that a model takes. No TensorFlow."""

import io
import math
import os
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval
from PIL import ExifTags, Image, ImageOps

from data_pipelines.poses import (
    FIXED_VIEWPOINT,
    pinhole,
    rigid,
    square_viewpoints,
    usual_fit,
    window,
)
from snp_tf.support.errors import UserError
from snp_tf.support.pictures import to_bytes

MOST_PIXELS = 64 * 10**6
DISTORTION = ("k1", "k2", "k3", "k4", "p1", "p2")
_FORMATS = ["PNG", "JPEG", "WEBP", "BMP", "TIFF"]
_MESH = 16
# As a share of the square's side, which makes a field of view of 169 degrees.
_SHORTEST_FOCAL = 0.05

Photo = str | os.PathLike | bytes | np.ndarray | Image.Image


class Lens(NamedTuple):
    """A lens as a file gives it, in pixels of a photo of `size`, or else of the photo as it is.

    Attributes:
        focal, angles: (fx, fy), and the fields of view across and down in radians, with 0 for what
            is not given. An axis that has neither takes the other's focal length.
        centre: the principal point (cx, cy), by default the middle. Pixel i spans [i, i + 1).
        size: (width, height).
        distortion: the coefficients that `DISTORTION` names.
        divisor: (k4, k5, k6) of OpenCV's rational model, which divide the radial distortion.
        fisheye: (k1, k2, k3, k4) of OpenCV's fisheye model, in place of any other distortion.
    """

    focal: tuple[float, ...] = (0, 0)
    angles: tuple[float, ...] = (0, 0)
    centre: tuple[float, ...] = ()
    size: tuple[float, ...] = ()
    distortion: tuple[float, ...] = ()
    divisor: tuple[float, ...] = ()
    fisheye: tuple[float, ...] = ()

    @classmethod
    def from_matrix(cls, intrinsics: Any, name: str = "K") -> Lens:
        numbers = pinhole(intrinsics, name)
        if numbers.ndim != 1:
            raise UserError(f"{name} must be a single 3 x 3 matrix.")
        return cls(tuple(numbers[:2].tolist()), centre=tuple(numbers[2:].tolist()))

    def with_opencv_distortion(self, coefficients: Mapping[str, float], fisheye: bool) -> Lens:
        """By OpenCV's names, whose k4 is not that of `DISTORTION`. Missing ones are 0."""
        k1, k2, k3, k4, k5, k6 = (coefficients.get(f"k{number}", 0) for number in range(1, 7))
        if fisheye:
            return self._replace(fisheye=(k1, k2, k3, k4))
        tangential = coefficients.get("p1", 0), coefficients.get("p2", 0)
        return self._replace(distortion=(k1, k2, k3, 0, *tangential), divisor=(k4, k5, k6))

    @property
    def distorts(self) -> bool:
        return any((*self.distortion, *self.divisor)) or bool(self.fisheye)

    @property
    def shape(self) -> tuple[float, ...]:
        """A width and height in the proportions of the photo, if the lens tells them."""
        # A principal point is near the middle, so it has the photo's proportions.
        shape = self.size or self.centre
        return shape if min(shape, default=0) > 0 else ()

    def distorted(self, directions: np.ndarray) -> np.ndarray:
        """Where the lens puts the directions (x / z, y / z) [N, 2], in focal lengths."""
        u, v = directions.T
        r2 = u * u + v * v
        if self.fisheye:
            radius = np.sqrt(r2).clip(1e-9)
            angle = np.arctan(radius)
            return directions * (angle * polyval(angle**2, (1, *self.fisheye)) / radius)[:, None]
        *radial, p1, p2 = self.distortion or (0, 0)
        scale = polyval(r2, (1, *radial)) / polyval(r2, (1, *self.divisor))
        across = u * scale + 2 * p1 * u * v + p2 * (r2 + 2 * u * u)
        down = v * scale + p1 * (r2 + 2 * v * v) + 2 * p2 * u * v
        return np.c_[across, down]

    def check(self, name: str) -> None:
        if not all(abs(number) < 1e9 for part in self for number in part):
            raise UserError(f"{name} has a lens whose numbers are not all finite.")
        if min(self.focal + self.angles) < 0 or not any(self.focal + self.angles):
            raise UserError(f"{name} needs a positive focal length or angle.")
        if max(self.angles) >= math.pi:
            raise UserError(f"{name} has a field of view of 180 degrees or more. Is it in radians?")
        if len(self.distortion) not in (0, len(DISTORTION)):
            raise UserError(f"{name} needs a distortion of six numbers: {', '.join(DISTORTION)}.")
        if min(self.size, default=1) <= 0:
            raise UserError(f"{name} needs a positive width and height.")

    def in_pixels(self, size: tuple[int, int], name: str) -> np.ndarray:
        """(fx, fy, cx, cy) for a photo of `size`, which may have been scaled since calibration."""
        declared = np.array(self.size or size, float)
        if shape_difference(size, self.size or size) > 0.02:
            raise UserError(f"{name} is {size[0]} x {size[1]}, and its lens is for another shape.")
        fx, fy = (
            focal or (angle and pixels / 2 / math.tan(angle / 2))
            for focal, angle, pixels in zip(self.focal, self.angles, declared, strict=True)
        )
        lens = np.array([fx or fy, fy or fx, *(self.centre or declared / 2)], float)
        lens *= np.tile(size / declared, 2)
        if (
            lens[:2].min() < _SHORTEST_FOCAL * min(size)
            or (abs(lens[2:] / size - 0.5) >= 0.5).any()
        ):
            raise UserError(
                f"{name} is {size[0]} x {size[1]}, and its lens cannot be in those pixels: "
                f"(fx, fy, cx, cy) is {lens.round(2).tolist()}."
            )
        return lens


def prepare_view(
    photo: Photo,
    pose: Any = None,
    intrinsics: Any = None,
    image_size: int = 64,
    background: float = 1.0,
    name: str = "The photo",
    fit: str = "",
) -> tuple[np.ndarray, np.ndarray]:
    """The viewpoint x [16] and picture y uint8 [image_size, image_size, 3] that import stores.

    Without a pose and intrinsics, the photo is from one fixed camera, and x is [0].

    Args:
        photo: a path, a file's content, a Pillow image, or pixels [H, W] or [H, W, 1, 3 or 4].
        pose: the camera-to-world matrix [3 or 4, 4].
        intrinsics: K [3, 3] in the photo's pixels, or a `Lens`, whose distortion is undone.
        image_size: the side of the picture.
        background: the grey level of padding and behind transparent pixels, from 0 to 1.
        name: what an error calls the photo.
        fit: "crop" keeps the central square, and is the default with a pose. "pad" adds bars, and
            is the default without one. "stretch" changes the proportions.
    """
    fixed = pose is None and intrinsics is None
    fit = fit or usual_fit(fixed)
    if fixed:
        upright = ImageOps.exif_transpose(open_photo(photo, name))
        return np.array(FIXED_VIEWPOINT, np.float32), squared(upright, image_size, background, fit)
    lens = intrinsics if isinstance(intrinsics, Lens) else Lens.from_matrix(intrinsics)
    lens.check(name)
    pose, image = rigid(pose, f"The pose of {name[0].lower()}{name[1:]}"), open_photo(photo, name)
    if pose.ndim != 2:
        raise UserError(f"{name} must have a single pose.")
    if is_calibrated_upright(image, lens):
        image = ImageOps.exif_transpose(image)
    image, numbers = _opaque(image, background), lens.in_pixels(image.size, name)
    x = square_viewpoints(pose, numbers, image.size, fit)
    if lens.distorts:
        image = _undistorted(image, numbers, lens, least=4 * image_size)
    return x, squared(image, image_size, background, fit)


def open_photo(photo: Photo, name: str) -> Image.Image:
    """Its pixels as they are stored, whatever rotation its EXIF tag asks of a viewer."""
    if isinstance(photo, np.ndarray):
        return Image.fromarray(_as_bytes(photo, name))
    image = photo if isinstance(photo, Image.Image) else _decoded(photo, name)
    return Image.fromarray(_as_bytes(np.asarray(image), name)) if image.mode == "F" else image


def has_exif_rotation(image: Image.Image) -> bool:
    return image.getexif().get(ExifTags.Base.Orientation, 1) in range(2, 9)


def is_calibrated_upright(image: Image.Image, lens: Lens) -> bool:
    """Whether the lens fits the photo only once EXIF has turned it by a quarter.

    Otherwise a pose is for the pixels as stored, as in COLMAP, nerfstudio and instant-ngp.
    """
    shape = lens.shape
    if not shape or image.getexif().get(ExifTags.Base.Orientation) not in range(5, 9):
        return False
    return shape_difference(image.size[::-1], shape) < shape_difference(image.size, shape)


def squared(image: Image.Image, image_size: int, background: float, fit: str) -> np.ndarray:
    """uint8 [image_size, image_size, 3]."""
    (corner, extent), image = window(image.size, fit), _opaque(image, background)
    if (corner < 0).any():
        # Whole pixels of padding. What is left of the corner is at most half a pixel.
        bars = np.ceil(-corner).astype(int)
        image = ImageOps.expand(image, tuple(bars.tolist()), (round(255 * background),) * 3)
        corner = corner + bars
    box = (*corner.tolist(), *(corner + extent).tolist())
    return np.asarray(image.resize((image_size,) * 2, Image.Resampling.HAMMING, box, 3.0))


def _decoded(file: str | os.PathLike | bytes, name: str) -> Image.Image:
    too_large = UserError(f"{name} has more than {MOST_PIXELS:,} pixels, which is the limit.")
    source = io.BytesIO(file) if isinstance(file, bytes) else os.path.expanduser(file)
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(source, "r", _FORMATS) as image:
            if math.prod(image.size) > MOST_PIXELS:
                raise too_large
            return image.copy()
    except Image.DecompressionBombError:
        raise too_large from None


def _as_bytes(pixels: np.ndarray, name: str) -> np.ndarray:
    if np.ma.is_masked(pixels):
        raise UserError(f"{name} has masked pixels, and a model takes only whole pictures.")
    if pixels.ndim < 2 or pixels.shape[2:] not in [(), (1,), (3,), (4,)] or not pixels.size:
        raise UserError(f"{name} must be [H, W] or [H, W, 1, 3 or 4], not {list(pixels.shape)}.")
    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    if pixels.dtype == np.uint8:
        return np.asarray(pixels)
    if pixels.dtype.kind not in "bf" or not ((pixels > -0.01) & (pixels < 1.01)).all():
        raise UserError(f"{name} must be uint8, or floats from 0 to 1.")
    return to_bytes(np.asarray(pixels))


def shape_difference(size: tuple[float, ...], other: tuple[float, ...]) -> float:
    """The distance between the logarithms of two aspect ratios."""
    return abs(math.log(size[0] * other[1] / (size[1] * other[0])))


def _opaque(image: Image.Image, background: float) -> Image.Image:
    """RGB of 8 bits."""
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        behind = Image.new("RGBA", image.size, (round(255 * background),) * 3)
        image = Image.alpha_composite(behind, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _undistorted(image: Image.Image, numbers: np.ndarray, lens: Lens, least: int) -> Image.Image:
    """Each cell of a mesh is read from where the real lens put its corners.

    That is slow for a large photo, so it is first shrunk, to no less than `least` pixels a side.
    """
    most = max(1, min(image.size) // least)
    # A factor that divides both sides keeps the proportions exact.
    factor = next(n for n in range(most, 0, -1) if math.gcd(*image.size) % n == 0)
    image, (focal, centre) = image.reduce(factor), np.split(numbers / factor, 2)
    lines = (np.unique(np.linspace(0, n, _MESH + 1).round().astype(int)) for n in image.size)
    nodes = np.stack(np.meshgrid(*lines), -1)
    sources = lens.distorted((nodes.reshape(-1, 2) - centre) / focal) * focal + centre
    sources = sources.clip(0, image.size).reshape(nodes.shape)
    boxes = np.concatenate([nodes[:-1, :-1], nodes[1:, 1:]], -1)
    corners = sources[:-1, :-1], sources[1:, :-1], sources[1:, 1:], sources[:-1, 1:]
    quads = np.concatenate(corners, -1).reshape(-1, 8).tolist()
    mesh = list(zip(map(tuple, boxes.reshape(-1, 4).tolist()), quads, strict=True))
    return image.transform(image.size, Image.Transform.MESH, mesh, Image.Resampling.BILINEAR)
