"""A table of the readings that a history lacks, as `gaps` fills them in."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from data_pipelines.tables.history import History
from snp_tf.support.errors import UserError
from trainers.forecasting import gaps
from trainers.forecasting.columns import beside, keys_of, result_names
from trainers.forecasting.cycles import periods_of
from trainers.forecasting.grid import Grid
from trainers.forecasting.settings import FitSettings

_MOST_GAPS = 10**7
# The mean comes from Gauss-Hermite quadrature over the normal scores.
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)


def checked_grid(history: History) -> Grid:
    grid = Grid.of(history)
    if (count := np.isnan(grid.y).sum()) > _MOST_GAPS:
        raise UserError(f"The table has {count:,} gaps, and at most {_MOST_GAPS:,} can be filled.")
    return grid


def filled(history: History, settings: FitSettings, levels: Sequence[float]) -> pd.DataFrame:
    """A row for each step and place that lacks some y. A y that it has is its every statistic."""
    from snp_tf.models.seasonal.quantiles import normal_scores

    grid, scores = checked_grid(history), np.r_[_NODES, normal_scores(levels)]
    values = np.concatenate(gaps.fill(grid.values, periods_of(history, settings), scores))
    mean = values[:, : len(_NODES)] @ _WEIGHTS / _WEIGHTS.sum()
    row, slot = np.nonzero(np.isnan(grid.y).any(2))
    missing = np.isnan(readings := grid.y[row, slot])
    results = readings[..., None].repeat(1 + len(levels), 2)
    results[missing] = np.c_[mean, values[:, len(_NODES) :]]
    place, ticks = grid.place_ids[grid.series[row], slot], grid.ticks[row]
    times = history.calendar.times(ticks)
    # The hour that the clocks skip in spring has a tick, and is no gap.
    kept = (missing & ~np.isnan(results[..., 0])).any(1) & (history.calendar.ticks(times) == ticks)
    names = result_names(history.columns.y, levels)
    table = pd.DataFrame(results[kept].reshape(-1, len(names)), columns=names)
    return beside(keys_of(history, place[kept], times[kept]), table)
