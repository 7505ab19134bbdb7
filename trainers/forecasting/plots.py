"""Draws forecasts through time, with the readings before them."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from data_pipelines.tables.history import History
from snp_tf.support.errors import UserError
from trainers.forecasting.columns import STATISTICS, place_name
from trainers.forecasting.engines import Requests, first_ticks
from trainers.forecasting.forecaster import Forecaster
from trainers.forecasting.grid import whole
from trainers.forecasting.places import forecast_rows, requests_for
from trainers.forecasting.settings import HORIZON, LEVELS, checked_horizon
from trainers.forecasting.timeline import step_end
from trainers.forecasting.trained import Trained
from trainers.pages import literal_text

_PLACES, _RECENT_STEPS, _RECENT_HORIZONS = 6, 40, 3


@literal_text
def plot_forecast(
    model: Forecaster,
    horizon: int = HORIZON,
    at: Any = None,
    *,
    y: str | None = None,
    backtest: bool = False,
) -> Figure:
    """A panel for each of up to six places, with the mean and the 50% and 90% intervals of `y`.

    With `backtest`, the backtest's model also forecasts the last `horizon` steps of the readings.
    """
    history, column = model.history, column_of(model.history, y)
    rows = forecast_rows(history, horizon := checked_horizon(horizon), at)
    reach = max(_RECENT_STEPS, _RECENT_HORIZONS * horizon)
    rows, panel = _some_places(history, rows, reach)
    requests, first = requests_for(history, rows), np.unique(panel, return_index=True)[1]
    ahead = projected(history, model.trained, requests, column)
    ahead = ahead.assign(time=rows["valid_time"].array, panel=panel)
    past, panels = None, Requests(*(part[first] for part in requests))
    if backtest and (tested := model.tested()):
        past = _last_leads(history, tested, panels, horizon, column)

    count, (place, _, ticks, values) = len(first), history.arrays
    figure = Figure((13, 0.6 + 2.6 * -(-count // 2) + (count == 1)), layout="constrained")
    for index, row in enumerate(first):
        title = place_name(history, rows.iloc[row])
        axes = figure.add_subplot(-(-count // 2), min(2, count), index + 1, title=title)
        since = requests.issued[row] - reach
        recent = np.flatnonzero((place == requests.place[row]) & (ticks > since))
        times = history.times_of(recent)
        axes.plot(times, values[recent, column], "k.-", ms=3, lw=0.5, label="readings", zorder=3)
        for bands, colour, label in [(past, "C1", "backtest"), (ahead, "C0", "forecast")]:
            if bands is not None:
                own = bands[bands["panel"] == index]
                draw_bands(axes, own["time"], own, colour, label)
        axes.set_ylabel(history.columns.y[column])
        if history.calendar.unit != "numbers":
            locator, zone = axes.xaxis.get_major_locator(), rows["valid_time"].dt.tz
            axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, zone))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def column_of(history: History, y: str | None) -> int:
    if y is not None and y not in history.columns.y:
        raise UserError(f"y must be one of {', '.join(history.columns.y)}, not {y!r}.")
    return 0 if y is None else history.columns.y.index(y)


def projected(history: History, model: Trained, requests: Requests, column: int) -> pd.DataFrame:
    return pd.DataFrame(model.project(history, requests, LEVELS)[:, column], columns=STATISTICS)


def draw_bands(
    axes: Axes, x: pd.Series | np.ndarray, rows: pd.DataFrame, colour: str, label: str
) -> None:
    axes.plot(x, rows["mean"], ".-", color=colour, label=label, markersize=3)
    for low, high in [("q05", "q95"), ("q25", "q75")]:
        if len(rows) == 1:
            axes.vlines(x, rows[low], rows[high], colour, alpha=0.3, linewidth=6)
        axes.fill_between(x, rows[low], rows[high], color=colour, alpha=0.2, linewidth=0)


def _some_places(
    history: History, rows: pd.DataFrame, reach: int
) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows of a few places, and each row's panel. Those read in the last `reach` steps win."""
    keys = [*history.columns.series, *history.columns.x]
    group = rows.groupby(keys or np.zeros(len(rows)), sort=False).ngroup().to_numpy()
    places = requests_for(history, rows.iloc[np.unique(group, return_index=True)[1]])
    last = history.calendar.ticks_at(history.spans[places.place, 1])
    live = (places.place < 0) | (last > places.issued - reach)
    options = np.flatnonzero(live | ~live.any())
    shown = np.isin(group, options[np.linspace(0, len(options) - 1, _PLACES).astype(int)])
    return rows[shown], np.unique(group[shown], return_inverse=True)[1]


def _last_leads(
    history: History, model: Trained, panels: Requests, horizon: int, column: int
) -> pd.DataFrame | None:
    """For each panel, one forecast of its series' last steps, as far as `model` never saw them."""
    last = whole(panels.issued)
    earliest = np.maximum(whole(np.array(model.until)), np.ceil(first_ticks(history)))
    origin = np.maximum(last - horizon, earliest[panels.series])
    panel, lead = np.nonzero(np.arange(horizon) < (last - origin)[:, None])
    if not len(panel):
        return None
    series, place, ticks = panels.series[panel], panels.place[panel], origin[panel] + lead + 1
    issued, inputs = origin[panel] + step_end(history), history.inputs_at(place, ticks, series)
    requests = Requests(series, place, panels.coordinates[panel], ticks, issued, inputs)
    rows = projected(history, model, requests, column)
    return rows.assign(time=history.calendar.times(ticks), panel=panel)
