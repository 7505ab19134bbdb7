"""Checks an episode whose steps may differ in their views, and compresses it. No TensorFlow."""

import zlib
from typing import Any, NamedTuple

import numpy as np

from data_pipelines.episodes.manifest import Field
from snp_tf.support.errors import UserError

# The largest rounding error that is accepted, as a share of a column's standard deviation.
_MOST_ROUNDING = 0.01
# A column that varies by less than this share of its size is a constant with float64's noise on it.
_NOISE = 1e-13


class Packed(NamedTuple):
    """An episode that is ready to be written.

    Attributes:
        features: compressed arrays by name.
        fields: the shapes that would hold them padded.
        x, action: [P, Dx] for all P views, and [T, A].
        largest_reward: by magnitude.
        rounding: for each float array [3, D]: every column's largest error in float32, its standard
            deviation, and its largest magnitude.
    """

    features: dict[str, bytes]
    fields: dict[str, Field]
    x: np.ndarray
    action: np.ndarray
    rounding: dict[str, np.ndarray]
    largest_reward: float = 0.0


def compress(array: np.ndarray) -> bytes:
    return zlib.compress(array.tobytes(), level=1)


def pack(x: Any, y: Any, action: Any = None, reward: Any = None, end: Any = None) -> Packed:
    """x and y have one set of views for each step, which may be empty, and `action` is [T, A]."""
    x, y, count = _views(x, y)
    action = _numbers("action", [np.zeros((len(count), 0)) if action is None else action])
    pictures = y.ndim == 4 and y.shape[3] == 3 and y.dtype == np.uint8
    if x.ndim != 2 or not (pictures or y.ndim == 2) or not x.size * y.size:
        raise UserError("A view's x must be a vector, and its y a vector or uint8 [H, W, 3].")
    if action.ndim != 2 or len(action) != len(count):
        raise UserError(f"action must be [T, A] for T = {len(count)}, not {list(action.shape)}.")
    arrays, rounding = {"x": x, "y": y, "action": action}, {}
    for name, array in arrays.items():
        if np.ma.is_masked(array):
            raise UserError(f"{name} has masked values. Only a view's whole y may be masked.")
        arrays[name] = np.asarray(array)
        if array.ndim == 2:
            arrays[name], rounding[name] = _to_float32(name, arrays[name].astype(float))
    arrays |= {"count": count} | _outcomes(reward, end, len(count))
    slots = (len(count), int(count.max()))
    fields = {
        name: Field((*slots, *a.shape[1:]) if name in ("x", "y") else a.shape, a.dtype.name)
        for name, a in arrays.items()
    }
    features = {name: compress(array) for name, array in arrays.items()}
    largest_reward = float(np.abs(arrays.get("reward", 0)).max())
    return Packed(features, fields, arrays["x"], arrays["action"], rounding, largest_reward)


def check_rounding(totals: dict[str, np.ndarray]) -> None:
    """Refuses a column whose variation float32 would lose, given sums of `Packed.rounding`."""
    for name, (error, spread, size) in totals.items():
        if (lost := (error > _MOST_ROUNDING * spread) & (spread > _NOISE * size)).any():
            raise UserError(
                f"Column {lost.argmax()} of {name} varies too little beside its size for 32-bit "
                "numbers, in which episodes are stored. Subtract a typical value from it."
            )


def _outcomes(reward: Any, end: Any, length: int) -> dict[str, np.ndarray]:
    """Both as float32 [T], or neither. The one that is left out is zero."""
    if reward is None and end is None:
        return {}
    outcomes = {}
    for name, given in {"reward": reward, "end": end}.items():
        array = np.zeros(length) if given is None else _numbers(name, [np.ma.atleast_1d(given)])
        if array.shape != (length,) or np.ma.is_masked(array):
            raise UserError(f"{name} must have one number for each of the {length} steps.")
        outcomes[name] = _to_float32(name, np.asarray(array, float)[:, None])[0][:, 0]
    if not np.isin(outcomes["end"], (0, 1)).all() or outcomes["end"][:-1].any():
        raise UserError("end must be false at every step but the last. Split the episode there.")
    return outcomes


def _views(x: Any, y: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The x and y of all P views whose y is not masked, [P, ...], and their count at each step."""
    try:
        count, other = ([len(views) for views in sets] for sets in (x, y))
    except TypeError as error:
        raise UserError("x and y must each have a list of views for every step.") from error
    if count != other or not any(count):
        raise UserError("x and y must have the same steps and views, and at least one view.")
    x, y = _numbers("x", x), _numbers("y", y)
    step = np.repeat(np.arange(len(count)), count)
    if np.ma.is_masked(y):
        if not (seen := ~y.mask.reshape(len(y), -1).all(1)).any():
            raise UserError("Every y of an episode is masked.")
        x, y, step = x[seen], y[seen], step[seen]
    return x, y, np.bincount(step, minlength=len(count)).astype(np.int32)


def _numbers(name: str, parts: Any) -> np.ndarray:
    """The parts one after another, with their masks."""
    try:
        array: np.ndarray = np.ma.concatenate([np.ma.asarray(part) for part in parts if len(part)])
        array = array.astype(float) if array.dtype == object else array
    except (ValueError, TypeError) as error:
        raise UserError(f"{name} must hold numbers, in one shape throughout.") from error
    if array.dtype.kind not in "biuf":
        raise UserError(f"{name} must hold real numbers, not {array.dtype}.")
    return array


def _to_float32(name: str, exact: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[P, D] -> the same in float32, and its `Packed.rounding`."""
    if not (abs(exact) <= np.finfo(np.float32).max).all():
        raise UserError(f"{name} holds NaN, infinity or a number too large for 32 bits.")
    rounded = exact.astype(np.float32)
    return rounded, np.stack([abs(exact - rounded).max(0), exact.std(0), abs(exact).max(0)])
