"""Reads .npz files of one scene, one episode or many."""

import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from data_pipelines.importing.recordings import Frame, Lens, Recording, note_action
from data_pipelines.importing.settings import ImportSettings
from data_pipelines.poses import rigid
from snp_tf.support.errors import UserError

MOST_BYTES = 4 * 10**9
_OTHER_NAMES = {"y": "images", "pose": "poses", "action": "actions"}


def read(file: Path, settings: ImportSettings) -> Iterator[Recording]:
    arrays = _load(file)
    images = arrays.get("images", np.zeros(0))
    if images.ndim not in (4, 5, 6) or images.shape[-1] not in (3, 4) or not images.size:
        raise UserError(
            f"{file} needs images [episodes, steps, views, H, W, 3 or 4], or fewer axes."
        )
    slots = images.shape[:-3]
    full = (1,) * (3 - len(slots)) + slots

    def spread(name: str, axes: int, item: int, shared: bool = False) -> np.ndarray:
        """With the first `axes` of the images' axes, and `item` more. One value may be `shared`."""
        array, leading = arrays[name], slots[: max(0, len(slots) - 3 + axes)]
        if shared and array.ndim == item:
            return np.broadcast_to(array, (*full[:axes], *array.shape))
        if array.shape[: array.ndim - item] != leading or array.dtype.kind not in "biuf":
            raise UserError(
                f"{name} in {file} is {list(array.shape)}, and images {list(images.shape)}."
            )
        return array.reshape(*full[:axes], *array.shape[array.ndim - item :])

    images = spread("images", 3, 3)
    count = spread("count", 2, 0) if "count" in arrays else np.full(full[:2], full[2])
    if "x" in arrays and "camera_axes" in arrays:
        x = spread("x", 3, 1)
        poses, lenses = x[..., :12].reshape(*full, 3, 4), x[..., 12:] * images.shape[-2]
    elif "x" in arrays:
        poses, lenses = spread("x", 3, 1), None
    elif "poses" not in arrays:
        raise UserError(f"{file} has neither poses nor x.")
    else:
        poses, lenses = spread("poses", 3, 2), np.zeros((*full, 0))
        if "intrinsics" in arrays:
            if arrays["intrinsics"].shape[-2:] != (3, 3):
                raise UserError(f"intrinsics in {file} must be 3 x 3 matrices.")
            lenses = spread("intrinsics", 3, 2, True)[..., [0, 1, 0, 1], [0, 1, 2, 2]]
        elif "focal" in arrays:
            lenses = spread("focal", 3, 0, True)[..., None]

    axes = str(arrays.get("camera_axes", "opengl" if "focal" in arrays else "opencv"))
    for episode in range(full[0]):
        frames: list[Frame] = []
        actions: dict[int, np.ndarray] = {}
        for step, view in np.argwhere(np.arange(full[2]) < count[episode, :, None]).tolist():
            at, name = (episode, step, view), f"View {[episode, step, view]} of {file}"
            camera, lens = poses[at], None
            if lenses is not None:
                numbers = tuple(lenses[at].tolist())
                camera = rigid(camera, name)
                lens = Lens(numbers[:2], centre=numbers[2:]).checked(name, settings.field_of_view)
            frames.append(Frame(name, step, _as_bytes(images[at], name), camera, lens))
        for step, action in enumerate(
            spread("actions", 2, 1)[episode] if "actions" in arrays else []
        ):
            note_action(actions, step, action, str(file))
        yield Recording(frames, actions, "", axes)


def _load(file: Path) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(file) as archive:
            if (size := sum(entry.file_size for entry in archive.infolist())) <= MOST_BYTES:
                with np.load(file, allow_pickle=False) as arrays:
                    return {
                        _OTHER_NAMES.get(k.lower(), k.lower()): np.asarray(arrays[k])
                        for k in arrays
                    }
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"Cannot read {file}: {error}") from error
    raise UserError(f"{file} holds {size:,} bytes, and the limit is {MOST_BYTES:,}. Split it.")


def _as_bytes(pixels: np.ndarray, name: str) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels.copy()
    if pixels.dtype.kind != "f" or not ((pixels > -0.01) & (pixels < 1.01)).all():
        raise UserError(f"{name} must be uint8, or floats from 0 to 1.")
    return np.round(255 * pixels.clip(0, 1)).astype(np.uint8)
