"""Scores of quantile forecasts, which are [origins, leads, places, levels]."""

from statistics import NormalDist

import numpy as np

from benchmarks.forecasting.tasks import Task

LEVELS = {"q05": 0.05, "q25": 0.25, "q50": 0.5, "q75": 0.75, "q95": 0.95}


def outcomes(task: Task) -> np.ndarray:
    """[origins, leads, places], with NaN where there is no reading."""
    return task.table.to_numpy()[np.add.outer(task.origins, np.arange(task.horizon))]


def pinball_loss(task: Task, quantiles: np.ndarray) -> float:
    """The mean over readings and levels a of (a - [y < q]) (y - q) / scale.

    A place's scale is its mean |y[t] - y[t - season]| before the first origin, as in MASE.
    Places where that is zero are left out.
    """
    scale = task.table[: task.origins[0]].diff(task.season).abs().mean().to_numpy()
    y = outcomes(task)
    scored = ~np.isnan(y) & (scale > 0)
    errors = (y[..., None] - quantiles)[scored] / np.broadcast_to(scale, y.shape)[scored, None]
    return float(np.mean((np.array([*LEVELS.values()]) - (errors < 0)) * errors))


def coverage(y: np.ndarray, low: np.ndarray, high: np.ndarray) -> float:
    """The share of the readings in `y` that lie in [low, high]."""
    return float(np.mean((low <= y) & (y <= high), where=~np.isnan(y)))


def seasonal_naive(task: Task) -> np.ndarray:
    """The last season again, with Gaussian errors whose variance grows with each season ahead."""
    normal = np.array([NormalDist().inv_cdf(level) for level in LEVELS.values()])
    seasons, phase = np.divmod(np.arange(task.horizon), task.season)
    forecasts = []
    for origin in task.origins:
        past = task.table[:origin].ffill().bfill()
        variance = np.outer(seasons + 1, past.diff(task.season).pow(2).mean())
        centre = past.tail(task.season).to_numpy()[phase]
        forecasts.append(centre[..., None] + np.sqrt(variance)[..., None] * normal)
    return np.stack(forecasts)
