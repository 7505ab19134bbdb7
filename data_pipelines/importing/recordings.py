"""What every format is read into, before any picture is opened."""

import math
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from data_pipelines.importing.settings import ImportSettings
from data_pipelines.importing.summary import Summary
from data_pipelines.photos import Lens
from snp_tf.support.errors import UserError

# Rates that differ by no more than this share are the same, as 29.97 and 30 frames a second are.
RATE_TOLERANCE = 0.05
_SPLIT_WORDS = dict.fromkeys(["train", "training"], "train") | dict.fromkeys(
    ["val", "valid", "validation", "eval", "test", "testing"], "test"
)
# NeRF-synthetic leaves the ending off.
_ENDINGS = ["", ".png", ".jpg", ".jpeg", ".PNG", ".JPG", ".JPEG"]


class Camera(NamedTuple):
    """A camera-to-world matrix with its lens, or neither for one fixed camera."""

    pose: Any = None
    lens: Lens | None = None


class Frame(NamedTuple):
    """One view. `picture` is a path, a file's content, pixels, or a function that decodes them.

    With a `lens`, `camera` should be a camera-to-world matrix. Without one, it is x itself, or
    None for one fixed camera.
    """

    name: str
    step: int
    picture: Path | bytes | np.ndarray | Callable[[], Image.Image]
    camera: Any = None
    lens: Lens | None = None

    @property
    def is_fixed(self) -> bool:
        return self.camera is None and self.lens is None


class Recording(NamedTuple):
    """Frames of one scene. `actions` are by step, and `split` is empty if the user gave none.

    Attributes:
        step_time: the seconds between steps, which only videos tell.
        has_choices: whether the format itself says that each action is a choice among several.
        outcomes: the "reward" and the "end" of each step, [T], if the recording has them.
    """

    frames: list[Frame]
    actions: dict[int, np.ndarray]
    split: str = ""
    camera_axes: str = "opencv"
    action_names: tuple[str, ...] = ()
    step_time: float = 0.0
    has_choices: bool = False
    outcomes: Mapping[str, np.ndarray] = {}


def split_named(name: str) -> str:
    """The split that a name such as val, test_scenes or transforms_train stands for, if any."""
    splits = {_SPLIT_WORDS.get(word, "") for word in re.split(r"[-_.\s]", name.lower())} - {""}
    return splits.pop() if len(splits) == 1 else ""


def split_given(value: object, name: str) -> str:
    """The split that a file's `split` entry gives."""
    if not (split := split_named(str(value))):
        raise UserError(f"{name} has the split {str(value)[:40]!r}, not train, val or test.")
    return split


def strictest(*splits: str) -> str:
    """What anything calls test data is never trained on."""
    return "test" if "test" in splits else "train" if "train" in splits else ""


def find_picture(folder: Path, written: str, settings: ImportSettings) -> Path:
    """The real path of a picture in `folder`, however its name is spelled. It may be missing."""
    if "\0" in written:
        raise UserError(f"A path in {folder} has a null character in it.")
    path = os.path.join(folder, written.strip().replace("\\", "/"))
    found = Path(os.path.realpath(next(filter(os.path.isfile, (path + e for e in _ENDINGS)), path)))
    if not found.is_relative_to(settings.root):
        raise UserError(
            f"{path} leads out of {settings.root}. Give --input a folder that holds everything."
        )
    return found


def complete_lens(lens: Lens, name: str, settings: ImportSettings, summary: Summary) -> Lens:
    """With --field_of_view, if the file gives no focal length."""
    if any(lens.focal + lens.angles):
        summary.understood.count("Frames whose lens the file gives")
        return lens
    if not settings.field_of_view:
        raise UserError(f"{name} has no focal length. Add one, or give --field_of_view.")
    summary.understood.count("Frames whose lens --field_of_view gives")
    return lens._replace(angles=(math.radians(settings.field_of_view), 0))


def add_action(actions: dict[int, np.ndarray], step: int, action: np.ndarray, name: str) -> None:
    if action.ndim != 1 or not np.isfinite(action).all():
        raise UserError(f"{name} has an action that is not a list of finite numbers.")
    if not np.array_equal(actions.setdefault(step, action), action):
        raise UserError(f"{name} has another action than an earlier view of the same step.")
