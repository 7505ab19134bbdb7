"""Lays pictures out for people to look at."""

import numpy as np

_GREY = 128


def mosaic(pictures: np.ndarray, gap: int = 1) -> np.ndarray:
    """uint8 [..., rows, columns, H, W, 3] -> [..., H', W', 3], with grey lines in between."""
    padding = [(0, 0)] * (pictures.ndim - 3) + [(0, gap), (0, gap), (0, 0)]
    framed = np.pad(pictures, padding, constant_values=_GREY).swapaxes(-4, -3)
    *leading, rows, height, columns, width, _ = framed.shape
    sheet = framed.reshape(*leading, rows * height, columns * width, 3)
    return sheet[..., : rows * height - gap, : columns * width - gap, :]


def to_bytes(pictures: np.ndarray) -> np.ndarray:
    """Floats, clipped to [0, 1] -> uint8."""
    return np.round(255 * np.clip(pictures, 0, 1)).astype(np.uint8)
