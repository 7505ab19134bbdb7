"""A forecast as its quantiles at a grid of normal scores, joined by straight lines.

A value's normal score is the standard normal quantile of its level under the forecast.
"""

from statistics import NormalDist

import numpy as np

from data_pipelines.tables.history import History

SCORES = np.linspace(-3, 3, 25)
LEVELS = tuple(map(NormalDist().cdf, SCORES))
# The tails go on with the slope of the outermost unit of score, which is this many knots.
_UNIT = 4
_FINE_SCORES = np.linspace(-5, 5, 1001)
_FINE_LEVELS = np.array([*map(NormalDist().cdf, _FINE_SCORES)])
_LATEST = 100_000


def resolution(history: History) -> np.ndarray:
    """[Dy]: the least difference between two of the latest readings, which is 1 for counts."""
    columns = (y[~np.isnan(y)][-_LATEST:] for y in history.arrays.y.T)
    gaps = [np.diff(np.unique(y)) for y in columns]
    return np.array([gap.min() if len(gap) else 1.0 for gap in gaps])


def values_at(knots: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """`knots` [C, K] and `scores` [..., C] -> [..., C]. A flat tail, as at zero, stays flat."""
    position = (scores - SCORES[0]) * _UNIT
    index, own = np.floor(position).clip(0, len(SCORES) - 2).astype(int), np.arange(len(knots))
    low, high = knots[own, index], knots[own, index + 1]
    return low + (position - index) * (high - low)


def score_range(knots: np.ndarray, y: np.ndarray, grain: np.ndarray) -> list[np.ndarray]:
    """The lowest and highest normal score [..., Dy] of readings `y` [..., Dy], or NaN.

    A reading stands for all values within half its column's `grain` [Dy]. So a zero, under `knots`
    [..., Dy, K] that are mostly zero, has a wide range.
    """
    return [_score(knots, y + side * grain / 2, grain) for side in (-1, 1)]


def drawn_between(low: np.ndarray, high: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Standard normal scores, given that they lie in their ranges."""
    low, high = (np.interp(end, _FINE_SCORES, _FINE_LEVELS) for end in (low, high))
    return np.interp(low + rng.random(low.shape) * (high - low), _FINE_LEVELS, _FINE_SCORES)


def _score(knots: np.ndarray, y: np.ndarray, grain: np.ndarray) -> np.ndarray:
    below = (knots < y[..., None]).sum(-1)
    index = (below - 1).clip(0, len(SCORES) - 2)
    low, high = (np.take_along_axis(knots, index[..., None] + n, -1)[..., 0] for n in (0, 1))
    within = SCORES[index] + (y - low) / np.where(high > low, high - low, 1) / _UNIT
    first, last = knots[..., 0], knots[..., -1]
    under = SCORES[0] + (y - first) / np.maximum(knots[..., _UNIT] - first, grain)
    over = SCORES[-1] + (y - last) / np.maximum(last - knots[..., -1 - _UNIT], grain)
    return np.select([below == 0, below == len(SCORES)], [under, over], within)
