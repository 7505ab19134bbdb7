"""The figures of a forecast's report."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import MaxNLocator

from data_pipelines.tables.jumps import spelled
from trainers.forecasting.forecaster import Forecaster
from trainers.forecasting.maps import can_map, plot_map
from trainers.forecasting.places import forecast_rows, leads_with_inputs, requests_for
from trainers.forecasting.plots import column_of, draw_bands, plot_forecast, projected
from trainers.forecasting.rivals import RIVALS
from trainers.pages import Figure, literal_text, png

_MOST_LABELS, _PANELS_IN_A_ROW = 30, 3


@literal_text
def draw(model: Forecaster, horizon: int, at: Any, scores: pd.DataFrame) -> list[Figure]:
    figures, history = [_losses(scores)] if len(scores) else [], model.history
    for name in history.columns.y:
        canvas = plot_forecast(model, horizon, at, y=name, backtest=True)
        caption = (
            "Means with their 50% and 90% intervals, at up to six places. The backtest is one "
            "forecast of the last readings, from before them, by a model that never saw them."
        )
        figures.append(Figure("time.png", f"{name} through time", caption, png(canvas)))
        if can_map(history):
            canvas = plot_map(model, leads_with_inputs(history, horizon, None), y=name)
            caption = "Circles are the stations, with their own forecasts."
            figures.append(Figure("map.png", f"{name} on a map", caption, png(canvas)))
        elif len(history.columns.x) == 1:
            figures.append(_across_places(model, horizon, at, name))
    return figures


def _losses(scores: pd.DataFrame) -> Figure:
    groups = list(scores.groupby("y", sort=False))
    rows, columns = -(-len(groups) // _PANELS_IN_A_ROW), min(len(groups), _PANELS_IN_A_ROW)
    canvas = Canvas((min(13, 7 * columns), 0.4 + 3 * rows), layout="constrained")
    for index, (name, own) in enumerate(groups):
        axes = canvas.add_subplot(rows, columns, index + 1)
        axes.plot(own["lead"], own["pinball"], ".-", label="the model", zorder=3)
        for (rival, title), dashes in zip(RIVALS.items(), ["--", "-.", ":"], strict=True):
            axes.plot(own["lead"], own[f"{rival}_pinball"], f".{dashes}", c="grey", label=title)
        # A hopeless rival would flatten those that matter.
        best = own[[f"{rival}_pinball" for rival in RIVALS]].min(axis=1)
        top = min(2.5 * max(best.max(), own["pinball"].max()), axes.get_ylim()[1])
        axes.set(title=name, xlabel="lead", ylabel="pinball loss", ylim=(0, top or 1))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    canvas.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    caption = "On the test span, and lower is better. A rival that is far behind is off the chart."
    return Figure("losses.png", "Loss against lead", caption, png(canvas))


def _across_places(model: Forecaster, horizon: int, at: Any, name: str) -> Figure:
    """Along the one x, for the first series at the last lead."""
    history, columns = model.history, model.history.columns
    rows = forecast_rows(history, horizon, at).query("lead == @horizon")
    rows = rows[(rows[columns.series] == rows[columns.series].iloc[0]).all(axis=1)]
    rows = rows.iloc[history.coordinates_of(rows)[:, 0].argsort()]
    requests, canvas = requests_for(history, rows), Canvas((9, 4.5), layout="constrained")
    bands = projected(history, model.trained, requests, column_of(history, name))
    axes, x = canvas.add_subplot(xlabel=columns.x[0], ylabel=name), requests.coordinates[:, 0]
    if columns.axes[0].kind != "number" and len(rows) <= _MOST_LABELS:
        x = np.arange(len(rows))
        axes.set_xticks(x, rows[columns.x[0]].str[:20], rotation=45, ha="right")
    if columns.has_coordinates:
        draw_bands(axes, x, bands, "C0", name)
    else:
        axes.plot(x, bands["mean"], ".")
        axes.vlines(x, bands["q05"], bands["q95"], alpha=0.4)
    when = ", ".join(f"{key} {spelled(rows[key].iloc[0])}" for key in [*columns.series, "lead"])
    caption = f"The mean and its 90% interval, at {when} ({spelled(rows['valid_time'].iloc[0])})."
    return Figure("places.png", f"{name} across the places", caption, png(canvas))
