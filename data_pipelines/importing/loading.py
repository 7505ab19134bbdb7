"""Loads the pictures of an episode, and packs it. Worker processes run this without TensorFlow."""

import collections
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from data_pipelines import photos
from data_pipelines.episodes.packing import Packed, pack
from data_pipelines.importing.recordings import Frame
from data_pipelines.importing.settings import ImportSettings
from data_pipelines.poses import usual_fit
from snp_tf.support.errors import UserError

_FITTED = {
    "crop": "cropped to their central square",
    "pad": "padded to a square",
    "stretch": "stretched to a square",
}


class Loaded(NamedTuple):
    """An `episode`, if any picture was read, the `bad` pictures, and counts of what was done."""

    episode: Packed | None
    bad: list[str]
    changes: collections.Counter[str]


def load_episode(
    frames: list[Frame],
    action: np.ndarray,
    outcomes: dict[str, np.ndarray],
    settings: ImportSettings,
) -> Loaded:
    """Frames whose steps count from 0, with one row of `action` for each step."""
    x: list[list] = [[] for _ in action]
    y: list[list] = [[] for _ in action]
    bad, changes = [], collections.Counter[str]()
    size, background = settings.image_size, settings.background
    for frame in frames:
        fit = settings.fit or usual_fit(frame.is_fixed)
        try:
            picture = frame.picture() if callable(frame.picture) else frame.picture
            image = photos.open_photo(picture, frame.name)
            changes.update(_changes(image, frame, fit))
        except UserError:
            raise
        except (OSError, ValueError, SyntaxError, EOFError) as error:
            name = frame.picture if isinstance(frame.picture, Path) else frame.name
            bad.append(
                f"{name} ({'missing' if type(error) is FileNotFoundError else 'unreadable'})"
            )
            continue
        if frame.lens or frame.is_fixed:
            view = photos.prepare_view(
                image, frame.camera, frame.lens, size, background, frame.name, fit
            )
        else:
            view = frame.camera, photos.squared(image, size, background, fit)
        x[frame.step].append(view[0])
        y[frame.step].append(view[1])
    return Loaded(pack(x, y, action, **outcomes) if any(x) else None, bad, changes)


def _changes(image: Image.Image, frame: Frame, fit: str) -> list[str]:
    lens, fixed = frame.lens, frame.is_fixed
    turned = bool(lens and photos.is_calibrated_upright(image, lens))
    tagged = photos.has_exif_rotation(image)
    done = {
        f"Images {_FITTED[fit]}": image.width != image.height,
        "Images with transparency, laid over --background": image.has_transparency_data,
        "Images whose lens distortion was undone": lens and lens.distorts,
        "Images turned by their EXIF tag, since the lens fits only so": turned,
        "Images turned by their EXIF tag": tagged and fixed,
        "Images used as stored, without their EXIF rotation": tagged and not (turned or fixed),
    }
    return [what for what, happened in done.items() if happened]
