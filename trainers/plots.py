"""Figures of predictions and of training. Each is a matplotlib `Figure`, made without pyplot."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from snp_tf.inference import arrays
from snp_tf.inference.predictor import Prediction
from snp_tf.saving.runs import METRICS_FILE
from snp_tf.support.errors import UserError
from snp_tf.support.pictures import mosaic, to_bytes
from snp_tf.support.storage import Location
from trainers.pages import literal_text

_USUAL_PANELS = 5
_USUAL_METRICS = ("reconstruction", "kl", "energy")
_FRAME_INCHES = 0.8


def plot_curves(
    prediction: Prediction,
    query_x: Any,
    context_x: Any = None,
    context_y: Any = None,
    *,
    truth: Any = None,
    episode: int = 0,
    steps: Sequence[int] | None = None,
    column: int = 0,
) -> Figure:
    """The predicted curve with its band at a few steps, for a model whose x is one number.

    Args:
        prediction: what `rollout` or `smooth` returned, with or without samples.
        query_x, context_x, context_y: what it was given, without padding.
        truth: y at the queries, nested like them.
        episode, steps, column: which episode, steps and number of y to draw. By default, five
            steps that are evenly spread.
    """
    if prediction.stddev is None or prediction.mean.ndim not in (4, 5):
        raise UserError("plot_curves takes a rollout of vectors. For pictures, use plot_frames.")
    *_, batch, length, slots, y_size = prediction.mean.shape
    means, stddevs = (
        moment.reshape(-1, batch, length, slots, y_size)[:, episode, :, :, column]
        for moment in (prediction.mean, prediction.stddev)
    )

    def read(name: str, sets: Any, size: int, index: int) -> tuple[np.ndarray, np.ndarray]:
        """One number of each point [T, N], and which of the slots are real."""
        values, sizes = arrays.padded(name, sets, "BT", (size,), np.float64)
        if sizes.shape != (batch, length):
            raise UserError(f"{name} must have {batch} episodes of {length} steps, as predicted.")
        return values[episode, :, :, index], np.arange(values.shape[2]) < sizes[episode, :, None]

    x, real = read("query_x", query_x, 1, 0)
    context = None
    if context_x is not None:
        given_x, given = read("context_x", context_x, 1, 0)
        given_y, _ = read("context_y", context_y, y_size, column)
        context = given_x[given], given_y[given], np.nonzero(given)[0]
    if steps is None:
        steps = np.unique(np.linspace(0, length - 1, _USUAL_PANELS).round().astype(int)).tolist()
    figure = Figure((6.5, 1 + 1.7 * len(steps)), layout="constrained")
    panels = figure.subplots(len(steps), sharex=True, sharey=True, squeeze=False)[:, 0]
    true_y = None if truth is None else read("truth", truth, y_size, column)[0]
    draw_curves(panels, steps, np.where(real, x, np.nan), means, stddevs, context, true_y)
    panels[-1].set_xlabel("x")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return figure


def draw_curves(
    panels: Iterable[Axes],
    steps: Sequence[int],
    x: np.ndarray,
    means: np.ndarray,
    stddevs: np.ndarray,
    context: tuple[np.ndarray, np.ndarray, np.ndarray] | None,
    truth: np.ndarray | None,
    colour: str = "C0",
) -> None:
    """Draws each of `steps` in its panel. The band includes the spread between the K samples.

    x and `truth` are [T, M], and `means` and `stddevs` [K, T, M]. `context` is the x, the y and
    the step of each observation.
    """
    mean, spread = means.mean(0), 2 * np.sqrt(means.var(0) + np.mean(stddevs**2, 0))
    for t, axes in zip(steps, panels, strict=True):
        t = range(len(x))[t]
        at = t, x[t].argsort()
        if truth is not None:
            axes.plot(x[at], truth[at], "k--", linewidth=1, label="truth")
        axes.plot(x[at], mean[at], colour, label="mean")
        band = mean[at] - spread[at], mean[at] + spread[at]
        axes.fill_between(x[at], *band, color=colour, alpha=0.2, lw=0, label="± 2 sd")
        if context is not None:
            given_x, given_y, step = context
            axes.scatter(given_x[step < t], given_y[step < t], 2, "grey", label="earlier context")
            axes.scatter(given_x[step == t], given_y[step == t], 14, "black", label="context")
        axes.set_ylabel(f"t = {t}")


@literal_text
def plot_frames(rows: Mapping[str, Any]) -> Figure:
    """A strip with a column per step. Each labelled row is [T, H, W, 3], uint8 or in [0, 1]."""
    frames = [np.asarray(row) for row in rows.values()]
    if len({row.shape for row in frames}) != 1 or frames[0].shape[3:] != (3,):
        raise UserError("Each row must be pictures [T, H, W, 3], and all of the same shape.")
    if any(row.dtype != np.uint8 and row.max() > 2 for row in frames):
        raise UserError("Pictures must be uint8, or floats from 0 to 1.")
    length, height, width, _ = frames[0].shape
    size = 1.2 + _FRAME_INCHES * length, 0.6 + _FRAME_INCHES * len(rows) * height / width
    axes = (figure := Figure(size, layout="constrained")).add_subplot(xlabel="t")
    sheet = mosaic(np.stack([row if row.dtype == np.uint8 else to_bytes(row) for row in frames]))
    axes.imshow(sheet, interpolation="nearest")
    axes.set_xticks((np.arange(length) + 0.5) * (width + 1) - 1, [*map(str, range(length))])
    axes.set_yticks((np.arange(len(rows)) + 0.5) * (height + 1) - 1, list(rows))
    axes.tick_params(length=0)
    return figure


@literal_text
def plot_training(*workdirs: str | os.PathLike, metrics: Sequence[str] = ()) -> Figure:
    """A panel for each of `metrics`, which are keys of metrics.jsonl, with a line for each run.

    By default they are whichever of "reconstruction", "kl" and "energy" a run has logged.
    """
    logs = [_logged(Location(workdir) / METRICS_FILE) for workdir in workdirs]
    # Designs log different metrics, and a warm-up may log fewer.
    known = dict.fromkeys(name for rows in logs for row in rows for name in row)
    metrics = metrics or [name for name in _USUAL_METRICS if name in known] or ["loss"]
    figure = Figure((1 + 4.5 * len(metrics), 3.4), layout="constrained")
    panels = figure.subplots(1, len(metrics), squeeze=False)[0]
    for name, axes in zip(metrics, panels, strict=True):
        if name not in known:
            raise UserError(f"metrics must be among {', '.join(known)}, not {name!r}.")
        for rows in logs:
            values = {row["step"]: row[name] for row in rows if name in row}
            axes.plot(list(values), list(values.values()), ".-", ms=3)
        axes.set(xlabel="step", ylabel=name)
    figure.legend(panels[0].lines, map(str, workdirs), loc="outside upper center", ncols=4)
    return figure


def _logged(path: Location) -> list[dict[str, float]]:
    # A run that is going on, or was killed, may have left its last line unfinished.
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    if not lines:
        raise UserError(f"{path} is missing or empty. Give the folder of a run that has trained.")
    return [json.loads(line) for line in lines]
