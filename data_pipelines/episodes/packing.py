"""Checks an episode whose steps may differ in their views, and compresses it. No TensorFlow."""

import zlib
from typing import Any, NamedTuple

import numpy as np

from data_pipelines.episodes.manifest import Field
from snp_tf.support.errors import UserError


class Packed(NamedTuple):
    """Compressed arrays by name, the `fields` that would hold them padded, and x and action."""

    features: dict[str, bytes]
    fields: dict[str, Field]
    x: np.ndarray
    action: np.ndarray


def compress(array: np.ndarray) -> bytes:
    return zlib.compress(array.tobytes(), level=1)


def pack(x: Any, y: Any, action: Any = None) -> Packed:
    """x and y have one set of views for each step, which may be empty, and `action` is [T, A]."""
    count = np.array([len(views) for views in x], np.int32)
    if count.tolist() != [len(views) for views in y] or not count.any():
        raise UserError("x and y must have the same steps and views, and at least one view.")
    try:
        x, y = (np.concatenate([views for views in sets if len(views)]) for sets in (x, y))
        action = np.zeros((len(count), 0)) if action is None else action
        x, action = np.asarray(x, np.float32), np.asarray(action, np.float32)
        y = y if y.ndim == 4 else y.astype(np.float32)
    except ValueError as error:
        raise UserError("x, y and action must hold numbers, in one shape throughout.") from error
    pictures = y.ndim == 4 and y.shape[3] == 3 and y.dtype == np.uint8
    if x.ndim != 2 or not (pictures or y.ndim == 2):
        raise UserError("A view's x must be a vector, and its y a vector or uint8 [H, W, 3].")
    if action.ndim != 2 or len(action) != len(count):
        raise UserError(f"action must be [T, A] for T = {len(count)}, not {list(action.shape)}.")
    arrays = {"x": x, "y": y, "action": action, "count": count}
    for name, array in arrays.items():
        if array.dtype == np.float32 and not np.isfinite(array).all():
            raise UserError(f"{name} holds NaN or infinity.")
    slots = (len(count), int(count.max()))
    fields = {
        name: Field((*slots, *a.shape[1:]) if name in ("x", "y") else a.shape, a.dtype.name)
        for name, a in arrays.items()
    }
    return Packed({name: compress(array) for name, array in arrays.items()}, fields, x, action)
