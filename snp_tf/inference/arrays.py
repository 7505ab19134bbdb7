"""Users' arrays, ragged lists and seeds, as the padded arrays that the functions take."""

import operator
from typing import Any, NamedTuple

import numpy as np

from snp_tf.support.errors import UserError

MOST_ROWS = 4096
# Odd, so that its multiples run through every 32-bit number.
_SAMPLE_STRIDE = 0x9E3779B1


class Padded(NamedTuple):
    """Sets as `values` [..., N, *point] with at least one slot, of which `sizes` [...] are real."""

    values: np.ndarray
    sizes: np.ndarray


def numbers(name: str, value: Any, dtype: Any) -> np.ndarray:
    """An array of `dtype`. An integer type takes no value that it would change."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise UserError(f"{name} has rows of different lengths.") from error
    if np.issubdtype(dtype, np.integer) and array.size and array.dtype != dtype:
        span = np.iinfo(dtype)
        if array.dtype.kind not in "iu" or array.min() < span.min or array.max() > span.max:
            raise UserError(f"{name} must hold integers from {span.min} to {span.max}.")
    if array.dtype.kind not in "biuf":
        raise UserError(f"{name} must hold numbers.")
    return array.astype(dtype, copy=False)


def padded(name: str, sets: Any, axes: str, point: tuple[int, ...], dtype: Any) -> Padded:
    """`sets` is an array, or lists nested along `axes` such as "BT" down to sets of any size.

    A set may be None if it is empty, and a flat list if its points are single numbers.
    """
    layout = f"{name} must be sets of points of shape {list(point)}, nested as [{', '.join(axes)}]"
    depth = len(axes)
    if hasattr(sets, "shape") and tuple(sets.shape[depth + 1 :]) == point and sets.shape[depth]:
        values = numbers(name, sets, dtype)
        return Padded(values, np.full(values.shape[:depth], values.shape[depth], np.int32))

    level: list = [sets]
    shape: list[int] = []
    for axis in axes:
        lengths = {operator.length_hint(item) for item in level}
        if len(lengths) > 1 or 0 in lengths:
            raise UserError(f"{layout}, with the same {axis} throughout and at least 1.")
        level, shape = [inner for item in level for inner in item], [*shape, *lengths]

    arrays = [numbers(name, () if points is None else points, dtype) for points in level]
    for array in arrays:
        if array.shape[1:] != point and not (array.ndim == 1 and (point == (1,) or not array.size)):
            raise UserError(f"{layout}. One set has the shape {list(array.shape)}.")
    count = np.array([len(array) for array in arrays], np.int32)
    values = np.zeros((len(arrays), max(1, count.max()), *point), dtype)
    for slots, array in zip(values, arrays, strict=True):
        slots[: len(array)] = array.reshape(-1, *point)
    return Padded(values.reshape(*shape, *values.shape[1:]), count.reshape(shape))


def seeds(seed: Any, batch: int | None, samples: int | None) -> np.ndarray:
    """[K * B, 2] from seeds [B, 2], from one integer s as (s, row), or from None at random.

    The first sample has the row's own seed, and no sample depends on how many there are.
    """
    if seed is None:
        seed = np.random.default_rng().integers(2**31, size=(batch or 1, 2))
    seed = numbers("seed", seed, np.int32)
    if seed.ndim == 0:
        seed = np.array([[seed, row] for row in range(batch or 1)])
    if seed.shape[1:] != (2,) or batch not in (None, len(seed)):
        raise UserError(f"seed must be an integer or [B, 2], and has the shape {list(seed.shape)}.")
    strides = np.arange(samples or 1)[:, None, None] * [_SAMPLE_STRIDE, 0]
    return (seed + strides).astype(np.int32).reshape(-1, 2)
