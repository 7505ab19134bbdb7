"""Bends skewed positive columns towards a normal shape, with asinh(value / knee).

That is a straight line below the knee and a logarithm far above it, so it takes any number.
"""

import numpy as np

# A knee this many times the size of the values leaves them straight.
STRAIGHT = 1e6
_KNEES = (STRAIGHT, 4, 2, 1, 0.5, 0.25)
_SKEWED = 0.5
_MOST_CELLS = 200_000


def mean_known(values: np.ndarray, default: float = 0) -> np.ndarray:
    """The mean over axis 0 of the values that are not NaN, or `default` where all are."""
    count = (~np.isnan(values)).sum(0)
    return np.where(count > 0, np.nansum(values, 0) / np.maximum(count, 1), default)


def sample_rows(values: np.ndarray, cells: int) -> np.ndarray:
    """Random rows in their order, with about so many cells in all, and at least 50 rows."""
    count = max(cells // values[0].size, 50)
    return values[np.sort(np.random.default_rng(0).permutation(len(values))[:count])]


def tamed(values: np.ndarray) -> np.ndarray:
    """[T, ...] with wild readings pulled in: those far outside the middle 98% of a channel."""
    ordered, count = np.sort(values, 0), (~np.isnan(values)).sum(0, keepdims=True)
    trim = np.where(count > 4, 1 + count // 100, 0)
    low, high = (np.take_along_axis(ordered, index, 0) for index in (trim, count - 1 - trim))
    margin = np.where(high > low, 2 * (high - low), np.inf)
    return values.clip(low - margin, high + margin)


def floors(values: np.ndarray) -> np.ndarray:
    """[T, P, D] -> [D]: 0 for a column that has never been negative, and else minus infinity."""
    return np.where((values < 0).any((0, 1)), -np.inf, 0)


def knees(values: np.ndarray) -> np.ndarray:
    """[T, P, D] -> [P, D]: for each column, the largest multiple of each place's mean that leaves
    little skew. A column that has been negative stays straight."""
    size = mean_known(abs(values))
    size = np.where(size > 0, size, 1)
    sample, skews = sample_rows(values, _MOST_CELLS) / size, []
    for knee in _KNEES:
        bent = np.arcsinh(sample / knee)
        bent -= mean_known(bent)
        squares = bent * bent
        skew = mean_known(squares * bent) / (mean_known(squares) + 1e-100) ** 1.5
        skews.append(np.median(skew, 0))
    enough = (np.array(skews) < _SKEWED) | (floors(values) < 0)
    enough[-1] = True
    return size * np.take(_KNEES, enough.argmax(0))
