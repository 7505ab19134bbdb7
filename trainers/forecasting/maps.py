"""Draws the forecast of one time over two coordinates, with its uncertainty beside it."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from data_pipelines.tables.history import History
from data_pipelines.tables.jumps import spelled
from snp_tf.support.errors import UserError
from trainers.forecasting.engines import Requests
from trainers.forecasting.forecaster import Forecaster
from trainers.forecasting.places import forecast_rows, requests_for
from trainers.forecasting.plots import column_of, projected
from trainers.forecasting.settings import checked_horizon
from trainers.pages import literal_text

_LATITUDE, _LONGITUDE = {"lat", "latitude"}, {"lon", "long", "lng", "longitude"}
_NORTH, _EAST = {"north", "northing", "y"} | _LATITUDE, {"east", "easting", "x"} | _LONGITUDE
_CELLS, _MARGIN, _MOST_STATIONS = 40, 0.06, 1000


def can_map(history: History) -> bool:
    return len(history.columns.x) == 2 and history.columns.has_coordinates


@literal_text
def plot_map(
    model: Forecaster, lead: int = 1, *, y: str | None = None, series: Any = None
) -> Figure:
    """The mean of `y` at a `lead`, and the width of its 90% interval. Circles are the stations.

    `series` is the value of the series column, or a list for several. By default it is the first.
    """
    history, column = model.history, column_of(model.history, y)
    if not can_map(history):
        raise UserError("A map needs two x columns that hold coordinates.")
    rows, names = forecast_rows(history, checked_horizon(lead), None), history.columns.series
    wanted = rows[names].iloc[0].tolist() if series is None else np.array(series, object, ndmin=1)
    if len(wanted) != len(names) or not (own := (rows[names] == wanted).all(axis=1)).any():
        raise UserError(f"There is no series {series!r}.")
    rows = rows[own & (rows["lead"] == lead)]
    rows = rows.iloc[:: -(-len(rows) // _MOST_STATIONS)]
    stations = requests_for(history, rows)
    across, up, aspect = _orientation(history.columns.x, stations.coordinates)
    lines = [_line(own) for own in stations.coordinates.T]
    points = np.stack(np.meshgrid(*lines, indexing="ij"), -1)
    field = _at_points(history, stations, points.reshape(-1, 2))
    both = Requests(*map(np.concatenate, zip(stations, field, strict=True)))
    results, name = projected(history, model.trained, both, column), history.columns.y[column]

    figure = Figure((13, 5.5), layout="compressed")
    which = "".join(f"{key} {value}, " for key, value in zip(names, wanted, strict=True))
    figure.suptitle(f"{which}{spelled(rows['valid_time'].iloc[0])} (lead {lead})")
    panels = [
        (f"Mean of {name}", results["mean"], "viridis"),
        ("Width of its 90% interval", results["q95"] - results["q05"], "magma_r"),
    ]
    for axes, (title, values, colours) in zip(figure.subplots(1, 2), panels, strict=True):
        here, between = np.split(values.to_numpy(), [len(rows)])
        style = {"cmap": colours, "vmin": values.min(), "vmax": values.max()}
        between = between.reshape(_CELLS, _CELLS)
        mesh = axes.pcolormesh(points[..., across], points[..., up], between, **style)
        x = stations.coordinates
        size = np.clip(3000 / len(x), 8, 45)
        axes.scatter(x[:, across], x[:, up], size, here, edgecolors="k", linewidths=0.6, **style)
        labels = {"xlabel": history.columns.x[across], "ylabel": history.columns.x[up]}
        axes.set(title=title, aspect=aspect, **labels)
        axes.locator_params(nbins=5)
        figure.colorbar(mesh)
    return figure


def _orientation(names: Sequence[str], x: np.ndarray) -> tuple[int, int, float | str]:
    """Which column runs east and which north, and the length of a unit north over one east."""
    words = [{*map(str.lower, re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", n))} for n in names]
    for across, up in [(0, 1), (1, 0)]:
        if words[across] & _LONGITUDE and words[up] & _LATITUDE and abs(x[:, up]).max() <= 90:
            return across, up, 1 / max(0.1, np.cos(np.radians(x[:, up].mean())))
    for across, up in [(0, 1), (1, 0)]:
        if words[across] & _EAST and words[up] & _NORTH:
            return across, up, 1.0
    return 0, 1, "auto"


def _line(values: np.ndarray) -> np.ndarray:
    margin = _MARGIN * (np.ptp(values) or 1)
    return np.linspace(values.min() - margin, values.max() + margin, _CELLS)


def _at_points(history: History, stations: Requests, points: np.ndarray) -> Requests:
    """New places, at the series and the time of the `stations`."""
    series, ticks, issued = (
        part[:1].repeat(len(points)) for part in (stations.series, stations.ticks, stations.issued)
    )
    new = np.full(len(points), -1, stations.place.dtype)
    return Requests(series, new, points, ticks, issued, history.inputs_at(new, ticks, series))
