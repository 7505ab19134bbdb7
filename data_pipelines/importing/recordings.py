"""What every format is read into, before any picture is opened."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from snp_tf.support.errors import UserError

_SPLIT_WORDS = {"train": "train", "val": "test", "validation": "test", "test": "test"}


class Lens(NamedTuple):
    """In pixels of a picture of `size`, or without one, of the picture as it is found.

    Attributes:
        focal: (fx, fy). Without it, `angles` are the fields of view in radians, across and down.
        centre: (cx, cy), by default the middle. Pixel i spans [i, i + 1).
        distortion: OpenCV's (k1, k2, p1, p2, k3).
    """

    focal: tuple[float, ...] = ()
    angles: tuple[float, ...] = ()
    centre: tuple[float, ...] = ()
    size: tuple[float, ...] = ()
    distortion: tuple[float, ...] = ()

    def checked(self, name: str, field_of_view: float) -> "Lens":
        """With the user's `field_of_view` in degrees, if it has no other."""
        if not self.focal and not self.angles:
            if not field_of_view:
                raise UserError(f"{name} has no focal length. Add one, or give --field_of_view.")
            return self._replace(angles=(math.radians(field_of_view),)).checked(name, 0)
        if not all(abs(number) < 1e9 for part in self for number in part):
            raise UserError(f"{name} has a lens whose numbers are not all finite.")
        if min(self.focal + self.angles + self.size) <= 0 or max((0, *self.angles)) >= math.pi:
            raise UserError(f"{name} needs a positive focal length, or an angle under 180 degrees.")
        return self


class Frame(NamedTuple):
    """One view. `picture` is a path, a file's content or pixels.

    With a `lens`, `camera` is a camera-to-world matrix [3, 4]. Without one, it is x itself.
    """

    name: str
    step: int
    picture: Path | bytes | np.ndarray
    camera: np.ndarray
    lens: Lens | None = None


class Recording(NamedTuple):
    """Frames of one scene. `actions` are by step, and `split` is empty if the user gave none."""

    frames: list[Frame]
    actions: dict[int, np.ndarray]
    split: str = ""
    camera_axes: str = "opencv"


def split_named(word: str) -> str:
    """The split that a folder's or a file's name, or a cell, stands for, if any."""
    return _SPLIT_WORDS.get(word.strip().lower().removeprefix("transforms_"), "")


def picture_path(file: Path, written: str) -> Path:
    """Where a path written in `file` leads, whichever system wrote it."""
    return file.parent / written.replace("\\", "/")


def note_action(actions: dict[int, np.ndarray], step: int, action: np.ndarray, name: str) -> None:
    if action.ndim != 1 or not np.isfinite(action).all():
        raise UserError(f"{name} has an action that is not a list of finite numbers.")
    if not np.array_equal(actions.setdefault(step, action), action):
        raise UserError(f"{name} has another action than an earlier view of the same step.")
