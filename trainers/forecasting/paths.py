"""Joint sample paths: each value follows its own forecast, and a copula ties them together."""

import numpy as np
import pandas as pd

from data_pipelines.tables.history import History
from snp_tf.support.errors import UserError
from trainers.forecasting import knots
from trainers.forecasting.columns import beside
from trainers.forecasting.copula import Copula
from trainers.forecasting.cycles import periods_of
from trainers.forecasting.engines import Requests, first_ticks
from trainers.forecasting.grid import whole
from trainers.forecasting.places import forecast_rows, requests_for
from trainers.forecasting.timeline import Timeline, step_end
from trainers.forecasting.trained import Trained

_LONGEST_HORIZON, _MOST_VALUES = 3000, 3 * 10**7
_FEWEST_ORIGINS, _MOST_ORIGINS, _MOST_ERRORS = 8, 30, 200_000
# A model has partly learned the slow errors of its training span, so later ones persist more.
_IN_SAMPLE = 1.5


def check_size(history: History, horizon: int, paths: int) -> None:
    if not 1 <= horizon <= _LONGEST_HORIZON:
        raise UserError(f"Paths need a horizon of 1 to {_LONGEST_HORIZON:,}, not {horizon}.")
    count = paths * horizon * int(history.has_readings.sum()) * len(history.columns.y)
    if not 0 < count <= _MOST_VALUES:
        raise UserError(
            f"The paths would have {count:,} values, and may have 1 to {_MOST_VALUES:,}."
        )


def sample(history: History, model: Trained, horizon: int, paths: int, seed: int) -> pd.DataFrame:
    """The forecast's rows once for each path, with a value of each y."""
    check_size(history, horizon, paths)
    rows, rng = forecast_rows(history, horizon, None), np.random.default_rng(seed)
    requests, columns = requests_for(history, rows), len(history.columns.y)
    places, channel = np.unique(requests.place, return_inverse=True)
    errors = _past_scores(history, model, places, horizon, rng)
    copula = Copula.fit(errors, periods_of(history, model.settings)).more_persistent(_IN_SAMPLE)
    drawn = copula.draw(paths, horizon, rng).reshape(paths, horizon, len(places), columns)
    scores = drawn[:, rows["lead"].to_numpy() - 1, channel].reshape(paths, -1)
    quantiles = model.project(history, requests, knots.LEVELS)[..., 1:]
    for path in scores:
        path[:] = knots.values_at(quantiles.reshape(-1, len(knots.LEVELS)), path)
    values = scores.reshape(-1, columns)
    values.clip(np.where((history.arrays.y < 0).any(0), -np.inf, 0), out=values)
    y = history.arrays.y
    values = np.where(((y % 1 == 0) | np.isnan(y)).all(0), values.round(), values)
    keys = rows.iloc[np.tile(np.arange(len(rows)), paths)].reset_index(drop=True)
    keys = beside(keys, pd.DataFrame({"path": np.arange(paths).repeat(len(rows))}))
    return beside(keys, pd.DataFrame(values, columns=history.columns.y))


def _past_scores(
    history: History, model: Trained, places: np.ndarray, horizon: int, rng: np.random.Generator
) -> np.ndarray:
    """[origins, leads, places x Dy], with NaN where there is no reading."""
    series = history.places.series[places]
    first, last = first_ticks(history)[series], whole(history.last_ticks[series])
    count = np.clip(_MOST_ERRORS // (len(places) * horizon), _FEWEST_ORIGINS, _MOST_ORIGINS)
    leads = int(np.clip(_MOST_ERRORS // (len(places) * count), min(2, horizon), horizon))
    # The origins keep out of the first third, where a model has too little to go on.
    length = int((last - first).max())
    newest = max(1, min(leads, length // 3))
    oldest = max(newest, min(newest + (count - 1) * (leads + 1), 2 * length // 3))
    ages = np.unique(np.linspace(newest, oldest, count).round())[::-1, None, None]
    place, origin, lead = np.broadcast_arrays(places, last - ages, np.arange(1, leads + 1)[:, None])
    row, issued = Timeline(history).at(place, origin + lead), origin + step_end(history)
    known, arrays = (row >= 0) & (issued >= first), history.arrays
    scores = np.full((*row.shape, arrays.y.shape[1]), np.nan)
    if known.any():
        requests = Requests.at(history, place[known], arrays.ticks[row[known]], issued[known])
        quantiles = model.project(history, requests, knots.LEVELS)[..., 1:]
        low, high = knots.score_range(quantiles, arrays.y[row[known]], knots.resolution(history))
        scores[known] = knots.drawn_between(low, high, rng)
    return scores.reshape(*row.shape[:2], -1)
