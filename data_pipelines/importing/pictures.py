"""Opens an episode's pictures, and makes them square with their lenses kept right."""

import io
import itertools
import math
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from data_pipelines.episodes.packing import Packed, pack
from data_pipelines.importing.recordings import Frame, Lens
from data_pipelines.importing.settings import ImportSettings
from snp_tf.support.errors import UserError

MOST_PIXELS = 64 * 10**6
_FORMATS = ["PNG", "JPEG", "WEBP", "BMP", "TIFF"]
_ENDINGS = ["", ".png", ".jpg", ".jpeg", ".PNG", ".JPG", ".JPEG"]
_MESH = 16


class Developed(NamedTuple):
    """There is no `episode` if none of its pictures could be read."""

    episode: Packed | None
    bad: list[str]


def develop(
    frames: list[Frame], action: np.ndarray, root: Path, settings: ImportSettings
) -> Developed:
    """Frames whose steps count from 0, with one row of `action` for each step."""
    x: list[list] = [[] for _ in action]
    y: list[list] = [[] for _ in action]
    bad = []
    for frame in frames:
        try:
            viewpoint, pixels = _square(frame, _open(frame, root), settings)
        except UserError:
            raise
        except (OSError, ValueError, SyntaxError, EOFError) as error:
            bad.append(
                f"{frame.name} ({'missing' if type(error) is FileNotFoundError else 'unreadable'})"
            )
        else:
            x[frame.step].append(viewpoint)
            y[frame.step].append(pixels)
    return Developed(pack(x, y, action) if any(x) else None, bad)


def _open(frame: Frame, root: Path) -> Image.Image:
    """Upright, unless the lens gives the size that it is stored in: COLMAP calibrates that."""
    if isinstance(frame.picture, np.ndarray):
        return Image.fromarray(frame.picture)
    source = (
        io.BytesIO(frame.picture)
        if isinstance(frame.picture, bytes)
        else _find(frame.picture, root)
    )
    too_large = UserError(f"{frame.name} has more than {MOST_PIXELS:,} pixels, which is the limit.")
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(source, formats=_FORMATS) as image,
        ):
            if math.prod(image.size) > MOST_PIXELS:
                raise too_large
            upright = ImageOps.exif_transpose(image)
            if frame.lens and frame.lens.size and not _same_shape(upright.size, frame.lens.size):
                return image.copy()
            return upright
    except Image.DecompressionBombError:
        raise too_large from None


def _find(path: Path, root: Path) -> Path:
    found = next(filter(Path.is_file, (Path(f"{path}{end}") for end in _ENDINGS)), None)
    if not (found or path).resolve().is_relative_to(root):
        raise UserError(f"{path} leads out of {root}. Give --input a folder that holds everything.")
    if not found:
        raise FileNotFoundError
    return found


def _same_shape(size: tuple[float, ...], other: tuple[float, ...]) -> bool:
    return abs(size[0] * other[1] / (size[1] * other[0]) - 1) < 0.02


def _square(frame: Frame, image: Image.Image, settings: ImportSettings) -> tuple[np.ndarray, ...]:
    """x, and the pixels of the largest square in the middle."""
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        behind = Image.new("RGBA", image.size, (round(255 * settings.background),) * 3)
        image = Image.alpha_composite(behind, image.convert("RGBA"))
    image, x = image.convert("RGB"), frame.camera
    side = min(image.size)
    corner = (np.array(image.size) - side) / 2
    if frame.lens:
        focal, centre = _calibration(frame.lens, image.size, frame.name)
        if frame.lens.distortion:
            image = _undistorted(image, focal, centre, frame.lens.distortion)
        x = np.concatenate([frame.camera.ravel(), focal / side, (centre - corner) / side])
    box = (corner[0], corner[1], corner[0] + side, corner[1] + side)
    return x, np.asarray(
        image.resize((settings.image_size,) * 2, Image.Resampling.HAMMING, box, 3.0)
    )


def _calibration(lens: Lens, size: tuple[int, int], name: str) -> tuple[np.ndarray, np.ndarray]:
    """(fx, fy) and (cx, cy) in the pixels of a picture of `size`."""
    declared = np.array(lens.size or size, float)
    if not _same_shape(size, tuple(declared)):
        raise UserError(f"{name} is {size[0]} x {size[1]}, and its lens is for another shape.")
    focal = lens.focal or declared[: len(lens.angles)] / 2 / np.tan(np.divide(lens.angles, 2))
    scale = size / declared
    return np.resize(focal, 2) * scale, (lens.centre or declared / 2) * scale


def _undistorted(
    image: Image.Image, focal: np.ndarray, centre: np.ndarray, distortion: tuple[float, ...]
) -> Image.Image:
    """Each cell of a mesh is read from where the real lens put its corners."""
    k1, k2, p1, p2, k3 = distortion
    columns, rows = (
        np.unique(np.linspace(0, n, _MESH + 1).round().astype(int)) for n in image.size
    )
    mesh = []
    for (left, right), (top, bottom) in itertools.product(
        *map(itertools.pairwise, (columns, rows))
    ):
        corners = np.array([(left, top), (left, bottom), (right, bottom), (right, top)])
        u, v = ((corners - centre) / focal).T
        r2 = u * u + v * v
        radial = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
        across = u * radial + 2 * p1 * u * v + p2 * (r2 + 2 * u * u)
        down = v * radial + p1 * (r2 + 2 * v * v) + 2 * p2 * u * v
        source = (np.c_[across, down] * focal + centre).clip(0, image.size)
        mesh.append(((left, top, right, bottom), tuple(source.ravel())))
    return image.transform(image.size, Image.Transform.MESH, mesh, Image.Resampling.BILINEAR)
