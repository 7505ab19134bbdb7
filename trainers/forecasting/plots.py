"""The figures of a forecast's report."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import MaxNLocator

from data_pipelines.tables.history import History
from trainers.forecasting.backtest import RIVALS, Backtest
from trainers.forecasting.columns import STATISTICS
from trainers.pages import Figure, literal_text, png

_PLACES, _RECENT_STEPS, _MOST_LABELS = 6, 40, 30


@literal_text
def draw(history: History, forecast: pd.DataFrame, backtest: Backtest) -> list[Figure]:
    figures, columns = [_errors(backtest.scores)] if len(backtest.scores) else [], history.columns
    for name in columns.y:
        prefix = f"{name}_" if len(columns.y) > 1 else ""
        ahead = forecast.rename(columns={prefix + part: part for part in STATISTICS})
        tested = backtest.forecasts[(backtest.forecasts["y"] == name)]
        figures.append(_through_time(history, name, ahead, tested[tested["lead"] == 1]))
        if len(columns.x) in (1, 2):
            figures.append(_across_places(history, name, ahead))
    return figures


def _errors(scores: pd.DataFrame) -> Figure:
    groups = list(scores.groupby("y", sort=False))
    canvas = Canvas((min(13, 6 * len(groups)), 3.4), layout="constrained")
    for axes, (name, rows) in zip(
        canvas.subplots(1, len(groups), squeeze=False)[0], groups, strict=True
    ):
        axes.plot(rows["lead"], rows["rmse"], ".-", label="the model")
        for (rival, title), dashes in zip(RIVALS.items(), ["--", ":"], strict=True):
            axes.plot(rows["lead"], rows[f"{rival}_rmse"], f".{dashes}", color="grey", label=title)
        # A hopeless rival would flatten the two that matter.
        top = 2 * rows[["rmse", "persistence_rmse"]].to_numpy().max()
        axes.set(title=name, xlabel="lead", ylim=(0, min(top, axes.get_ylim()[1]) or 1))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    canvas.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    caption = "RMSE on the test span. A rival that is far behind is off the chart."
    return Figure("errors.png", "Error against lead", caption, png(canvas))


def _through_time(history: History, name: str, ahead: pd.DataFrame, tested: pd.DataFrame) -> Figure:
    columns, readings = history.columns, history.readings
    keys, times = [*columns.series, *columns.x], readings[columns.time]
    places = ahead[keys].drop_duplicates() if keys else ahead.iloc[:1, :0]
    places = places.iloc[np.unique(np.linspace(0, len(places) - 1, _PLACES).astype(int))]
    rows = -(-len(places) // 2)
    canvas = Canvas((13, 0.5 + 2.6 * rows), layout="constrained")
    for index, (_, place) in enumerate(places.iterrows()):
        title = ", ".join(f"{key} {str(value)[:24]}" for key, value in place.items())
        axes = canvas.add_subplot(rows, min(2, len(places)), index + 1, title=title)
        here = (readings[keys] == place).all(axis=1) & readings[name].notna()
        future = ahead[(ahead[keys] == place).all(axis=1)]
        recent = np.flatnonzero(here)[-max(_RECENT_STEPS, 3 * len(future)) :]
        past = tested[tested["row"].isin(recent)]
        _band(axes, times.iloc[past["row"]], past, "C1", "backtest, lead 1")
        _band(axes, future["valid_time"], future, "C0", "forecast")
        axes.plot(times.iloc[recent], readings[name].iloc[recent], "k.", label="readings")
        axes.tick_params("x", labelsize=8, labelrotation=20)
    canvas.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    caption = "Means, with their 50% and 90% intervals, at a few of the places."
    return Figure("time.png", f"{name} through time", caption, png(canvas))


def _across_places(history: History, name: str, ahead: pd.DataFrame) -> Figure:
    columns, canvas = history.columns, Canvas((8, 4.5), layout="constrained")
    first = [*columns.series, "lead"]
    rows = ahead[(ahead[first] == ahead[first].iloc[0]).all(axis=1)]
    x = history.coordinates_of(rows)
    axes = canvas.add_subplot(xlabel=columns.x[0], ylabel=[*columns.x, name][1])
    if len(columns.x) == 2:
        canvas.colorbar(axes.scatter(x[:, 0], x[:, 1], c=rows["mean"]), label=name)
    else:
        order = x[:, 0].argsort()
        x, rows = x[order, 0], rows.iloc[order]
        if columns.axes[0].kind != "number" and len(rows) <= _MOST_LABELS:
            x = np.arange(len(rows))
            axes.set_xticks(x, rows[columns.x[0]].str[:20], rotation=45, ha="right")
        _band(axes, x, rows, "C0", name)
    caption = ", ".join(f"{key} {rows[key].iloc[0]}" for key in [*first, "valid_time"])
    return Figure("places.png", f"{name} across the places", f"At {caption}.", png(canvas))


def _band(
    axes: Axes, x: pd.Series | np.ndarray, rows: pd.DataFrame, colour: str, label: str
) -> None:
    axes.plot(x, rows["mean"], ".-", color=colour, label=label, markersize=3)
    for low, high in [("q05", "q95"), ("q25", "q75")]:
        if len(rows) == 1:
            axes.vlines(x, rows[low], rows[high], colour, alpha=0.3, linewidth=6)
        axes.fill_between(x, rows[low], rows[high], color=colour, alpha=0.2, linewidth=0)
