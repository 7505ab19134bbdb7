"""Users' arrays, ragged lists and seeds, as the padded arrays that the functions take."""

import operator
from typing import Any, NamedTuple

import numpy as np

from snp_tf.support.errors import UserError

MOST_ROWS = 4096
# Odd, so that its multiples run through every 32-bit number.
_SAMPLE_STRIDE = 0x9E3779B1


class Padded(NamedTuple):
    """Sets as `values` [..., N, *point], of which `sizes` [...] are real.

    N is at least 1: JSON cannot express less, and a batching server cannot pad an empty tensor.
    """

    values: np.ndarray
    sizes: np.ndarray


def numbers(name: str, value: Any, dtype: Any) -> np.ndarray:
    """An array of `dtype`. An integer type takes no value that it would change.

    A masked entry of a floating-point y is a missing value, NaN. Any other is refused.
    """
    value = _unmasked(name, value, name.endswith("_y") and dtype == np.float32)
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
    if dtype == np.float32 and array.dtype != dtype and array.size:
        return _single_precision(name, array)
    return array.astype(dtype, copy=False)


def _unmasked(name: str, value: Any, may_be_missing: bool) -> Any:
    """`np.asarray` would drop the masks, in lists too, and keep the numbers under them."""
    if isinstance(value, list | tuple):
        if set(map(type, value)) <= {int, float}:
            return value
        return [_unmasked(name, item, may_be_missing) for item in value]
    if not np.ma.isMaskedArray(value) or not np.ma.is_masked(value):
        return value
    if not may_be_missing:
        raise UserError(f"{name} has masked entries. Only the values of a vector y can be missing.")
    return np.where(value.mask, np.nan, value.data)


def _single_precision(name: str, array: np.ndarray) -> np.ndarray:
    """Refuses numbers so large that float32 loses whole units of them, where those units matter.

    They matter in an action, which may be a time, and where they are a tenth of a column's range.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = array.astype(np.float32)
        columns = (-1, array.shape[-1] if array.ndim > 1 else 1)
        exact = array.reshape(columns).astype(np.float64)
        error = np.fmax.reduce(abs(rounded.reshape(columns) - exact))
        extent = np.fmax.reduce(exact) - np.fmin.reduce(exact)
    matters = (name == "action") | ((extent > 0) & (error > extent / 10))
    if ((error >= 0.5) & (matters | np.isinf(error))).any():
        raise UserError(
            f"{name} holds numbers too large for float32, which would change one by "
            f"{np.nanmax(error):.3g}. Subtract an offset, or use a larger unit."
        )
    return rounded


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


def without_padding(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Results [*sizes.shape, M, ...], with NaN in the slots beyond `sizes`."""
    unused = np.arange(values.shape[sizes.ndim]) >= sizes[..., None]
    if not unused.any():
        return values
    return np.where(
        unused.reshape(unused.shape + (1,) * (values.ndim - unused.ndim)), np.nan, values
    )


def checked_samples(samples: int | None) -> int | None:
    if samples is None or (isinstance(samples, int | np.integer) and 0 < samples <= MOST_ROWS):
        return samples
    raise UserError(f"samples must be an integer from 1 to {MOST_ROWS}, not {samples!r}.")


def repeated(inputs: dict[str, np.ndarray], samples: int | None) -> dict[str, np.ndarray]:
    """[B, ...] -> [K * B, ...]."""
    return {name: np.concatenate([a] * samples) if samples else a for name, a in inputs.items()}


def by_sample(rows: np.ndarray, samples: int | None) -> np.ndarray:
    """[K * B, ...] -> [K, B, ...]."""
    return rows.reshape(samples, len(rows) // samples, *rows.shape[1:]) if samples else rows


def seeds(seed: Any, batch: int | None, samples: int | None) -> np.ndarray:
    """[K * B, 2] from seeds [B, 2], from one integer s as (s, row), or from None at random.

    The first sample has the row's own seed, and no sample depends on how many there are.
    """
    samples = checked_samples(samples)
    if seed is None:
        seed = np.random.default_rng().integers(2**31, size=(batch or 1, 2))
    seed = numbers("seed", seed, np.int32)
    if seed.ndim == 0:
        seed = np.array([[seed, row] for row in range(batch or 1)])
    if seed.shape[1:] != (2,) or batch not in (None, len(seed)):
        raise UserError(f"seed must be an integer or [B, 2], and has the shape {list(seed.shape)}.")
    strides = np.arange(samples or 1)[:, None, None] * [_SAMPLE_STRIDE, 0]
    return (seed + strides).astype(np.int32).reshape(-1, 2)
