"""Reads .npz and .npy files of one scene, one episode or many."""

import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from data_pipelines.importing.axes import NAMES, arranged, axes_of
from data_pipelines.importing.recordings import (
    Frame,
    Recording,
    add_action,
    complete_lens,
    split_given,
)
from data_pipelines.importing.settings import ImportSettings
from data_pipelines.importing.summary import Summary
from data_pipelines.photos import Lens
from snp_tf.support.errors import UserError

MOST_BYTES = 4 * 10**9
_OUTCOMES = {"rewards": "reward", "ends": "end"}
_OTHER_NAMES = {"y": "images", "pose": "poses", "action": "actions", "k": "intrinsics"}
_OTHER_NAMES |= {"reward": "rewards", "end": "ends", "terminated": "ends"}


def read(file: Path, settings: ImportSettings, summary: Summary) -> Iterator[Recording]:
    """Without poses or x, the pictures are from one fixed camera."""
    arrays = _load(file, summary)
    if (images := arrays.get("images")) is None:
        raise UserError(f"{file} has no array called images.")
    fixed = not arrays.keys() & {"poses", "x"}
    if fixed and (lens := arrays.keys() & {"intrinsics", "focal", "camera_axes"}):
        raise UserError(f"{file} has {min(lens)}, but neither poses nor x.")
    letters = axes_of(images, fixed, settings.array_axes, f"images in {file}")
    summary.understood.name("Axes of images", [f"[{', '.join(map(NAMES.__getitem__, letters))}]"])
    pixels = arranged(images, letters, "ETVHWC")
    full = pixels.shape[:3]

    def expanded(name: str, axes: int, item: int, shared: bool = False) -> np.ndarray:
        """With the first `axes` of [E, T, V], and `item` more axes. One item may be `shared`."""
        array, wanted = arrays[name], "ETV"[:axes]
        own = "".join(letter for letter in letters if letter in wanted)
        leading = tuple(images.shape[letters.index(letter)] for letter in own)
        if array.dtype.kind not in ("U" if name == "split" else "biuf"):
            raise UserError(f"{name} in {file} cannot be of type {array.dtype}.")
        if shared and array.ndim == item:
            return np.broadcast_to(array, (*full[:axes], *array.shape))
        if array.ndim != len(leading) + item or array.shape[: len(leading)] != leading:
            raise UserError(
                f"{name} in {file} is {list(array.shape)}, and images {list(images.shape)}."
            )
        return arranged(array, own, wanted)

    count = expanded("count", 2, 0) if "count" in arrays else np.full(full[:2], full[2])
    if not np.isin(count, range(full[2] + 1)).all():
        raise UserError(f"count in {file} must hold whole numbers from 0 to {full[2]}.")
    matrices = focals = None
    if "x" in arrays:
        cameras = expanded("x", 3, 1)
        if "camera_axes" in arrays:
            cameras, matrices = _poses_and_intrinsics(cameras, pixels.shape[3:5], file)
    elif "poses" in arrays:
        cameras = expanded("poses", 3, 2)
        matrices = expanded("intrinsics", 3, 2, True) if "intrinsics" in arrays else None
        focals = expanded("focal", 3, 0, True) if "focal" in arrays else np.zeros(full)

    def frame(at: tuple[int, int, int]) -> Frame:
        name, lens = f"View {list(at)} of {file}", None
        if matrices is not None:
            lens = Lens.from_matrix(matrices[at], f"K of view {list(at)} of {file}")
        elif focals is not None:
            lens = Lens((float(focals[at]), 0))
        lens = lens and complete_lens(lens, name, settings, summary)
        # A copy lets the file's other pictures be freed. A mapped file's take no memory.
        picture = pixels[at] if isinstance(images, np.memmap) else pixels[at].copy()
        return Frame(name, at[1], picture, None if fixed else cameras[at].copy(), lens)

    axes = str(arrays.get("camera_axes", "opengl" if "focal" in arrays else "opencv"))
    splits = [""] * full[0]
    if "split" in arrays:
        splits = [split_given(word, str(file)) for word in expanded("split", 1, 0, True)]
    all_actions, has_choices = np.zeros((full[0], 0)), False
    if "actions" in arrays:
        is_single = arrays["actions"].ndim == len({*"ET"} & {*letters})
        all_actions = expanded("actions", 2, 0 if is_single else 1)
        all_actions = all_actions[..., None] if is_single else all_actions
        has_choices = is_single and all_actions.dtype.kind != "f"
    # Arrays of another shape, such as one that lacks the first step, cannot be lined up.
    by_step = tuple(images.shape[index] for index, letter in enumerate(letters) if letter in "ET")
    given = sorted(arrays.keys() & _OUTCOMES)
    unfit = [name for name in given if arrays[name].shape != by_step]
    summary.left_out.name(
        "Rewards and ends, which need one number for each step", given * bool(unfit)
    )
    outcomes = {} if unfit else {_OUTCOMES[name]: expanded(name, 2, 0) for name in given}
    if "end" in outcomes and outcomes["end"][:, :-1].any():
        raise UserError(f"{file} has an end before a recording's last step. Split it there.")
    for episode in sorted(range(full[0]), key=lambda episode: splits[episode] != "test"):
        real = np.argwhere(np.arange(full[2]) < count[episode, :, None]).tolist()
        actions: dict[int, np.ndarray] = {}
        for step, action in enumerate(all_actions[episode]):
            add_action(actions, step, action, str(file))
        frames = [frame((episode, step, view)) for step, view in real]
        its = {name: steps[episode] for name, steps in outcomes.items()}
        yield Recording(
            frames, actions, splits[episode], axes, has_choices=has_choices, outcomes=its
        )


def _load(file: Path, summary: Summary) -> dict[str, np.ndarray]:
    """The arrays that import uses, under their usual names. The others are never inflated."""
    try:
        if file.suffix.lower() == ".npy":
            if file.stem.lower().startswith(("action", "pose", "intrinsics")):
                raise ValueError("an .npy file holds only pictures. Save all arrays in one .npz.")
            return {"images": np.lib.format.open_memmap(file, "r")}
        with zipfile.ZipFile(file) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
        if size > MOST_BYTES:
            raise ValueError(f"it holds {size:,} bytes, and the limit is {MOST_BYTES:,}. Split it.")
        with np.load(file, allow_pickle=False) as arrays:
            names = {key: _OTHER_NAMES.get(key.lower(), key.lower()) for key in arrays}
            wanted = _wanted(set(names.values()))
            used = {key: name for key, name in names.items() if name in wanted}
            if twice := [key for key, name in used.items() if [*used.values()].count(name) > 1]:
                raise ValueError(f"{' and '.join(twice)} stand for the same array. Keep one.")
            summary.understood.name("Arrays", used)
            summary.left_out.name("Arrays that import does not use", sorted(names.keys() - used))
            return {name: np.asarray(arrays[key]) for key, name in used.items()}
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"Cannot read {file}: {error}") from error


def _wanted(names: set[str]) -> set[str]:
    """x takes the place of poses and a lens, and intrinsics that of focal."""
    cameras = (
        {"x"} if "x" in names else {"poses", "intrinsics" if "intrinsics" in names else "focal"}
    )
    return {"images", "actions", "count", "split", "camera_axes", *_OUTCOMES, *cameras}


def _poses_and_intrinsics(
    x: np.ndarray, size: tuple[int, ...], file: Path
) -> tuple[np.ndarray, np.ndarray]:
    """The inverse of `data_pipelines.poses.viewpoints`, for pictures of (height, width) `size`."""
    if x.shape[-1] != 16 or size[0] != size[1]:
        raise UserError(f"With camera_axes, {file} needs x of 16 numbers and square images.")
    intrinsics = np.tile(np.eye(3), (*x.shape[:-1], 1, 1))
    intrinsics[..., [0, 1, 0, 1], [0, 1, 2, 2]] = x[..., 12:].astype(float) * size[0]
    return x[..., :12].reshape(*x.shape[:-1], 3, 4), intrinsics
