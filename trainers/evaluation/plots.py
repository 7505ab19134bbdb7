"""The figures of a report: metrics against time, and examples of predictions."""

import io
import math
import textwrap
from typing import Any

import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import MaxNLocator
from PIL import Image

from data_pipelines.episodes import reader
from data_pipelines.worlds import WorldSettings
from data_pipelines.worlds.base import SceneWorld
from snp_tf.ops.shapes import repeat_rows
from snp_tf.rollout import rollout
from snp_tf.support.pictures import mosaic
from trainers.evaluation.demonstrations import demonstrate
from trainers.evaluation.held_out import HeldOut
from trainers.evaluation.runs import TrainedRun
from trainers.pages import Figure, literal_text, png
from trainers.plots import draw_curves
from trainers.training.preview import Preview

_PLOTTED = ["nll", "sequence_nll", "relative_mse", "recall_mse", "psnr", "rmse", "coverage_90"]
_PLOTTED += ["context_gain", "mean_error", "spread"]
_CURVE_SAMPLES = 40
_BASELINE_DASHES = [":", "--", "-.", (0, (6, 2, 1, 2, 1, 2))]


def examples(runs: list[TrainedRun], held_out: HeldOut, seed: int) -> list[Figure]:
    """Predictions beside the truth, in the form that suits the data. Some data has none."""
    manifest = held_out.data.manifest
    if isinstance(held_out.world, SceneWorld):
        return list(demonstrate(held_out.world, runs, WorldSettings(seed=seed).rng("test", 0)))
    if held_out.mean_y.ndim > 1:
        return [rollouts(run, held_out, index) for index, run in enumerate(runs)]
    if manifest.item_shapes["x"] == (1,) and not manifest.ragged:
        return [curves(runs, held_out, seed)]
    return []


@literal_text
def errors_against_time(summary: dict[str, Any]) -> Figure:
    runs, baselines = summary["runs"], summary["baselines"]
    styles: list[tuple[str, dict, dict]] = [
        (name, run, {"color": f"C{index}", "marker": "."})
        for index, (name, run) in enumerate(runs.items())
    ]
    for (name, baseline), dashes in zip(baselines.items(), _BASELINE_DASHES, strict=False):
        styles.append((name.replace("_", " "), baseline, {"color": "grey", "linestyle": dashes}))
    measured = next(iter(runs.values()))["metrics"]
    names = [n for n in _PLOTTED if n in measured and measured[n]["all"]["mean"] is not None]
    columns = math.ceil(len(names) / 2)
    canvas, lines = Canvas((1 + 4 * columns, 7), layout="constrained"), {}
    for place, name in enumerate(names):
        axes = canvas.add_subplot(2, columns, place + 1, title=name, xlabel="t")
        unit = textwrap.fill(measured[name]["unit"], 40)
        axes.set(ylabel=unit, xlim=(-1, summary["conditions"]["length"]))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        for index, (_, entry, style) in enumerate(styles):
            if metric := entry["metrics"].get(name):
                mean, error = (np.array(values, float) for values in metric["by_step"].values())
                (lines[index],) = axes.plot(mean, **style)
                band = np.arange(len(mean)), mean - error, mean + error
                axes.fill_between(*band, color=style["color"], alpha=0.2, lw=0)
        for length in {run["training_length"] for run in runs.values()}:
            axes.axvline(length - 0.5, color="black", linewidth=0.6)
    labels = [styles[index][0] for index in lines]
    canvas.legend(list(lines.values()), labels, loc="outside upper center", ncols=6)
    caption = "Bands are one standard error. Training episodes end at the vertical line."
    return Figure("errors.png", "Error against time", caption, png(canvas))


@literal_text
def curves(runs: list[TrainedRun], held_out: HeldOut, seed: int) -> Figure:
    """The first held-out episode, if x is one number. Only y's first number is drawn."""
    truth = next(reader.stored_episodes(held_out.data, "test").as_numpy_iterator())
    batch = next(iter(reader.held_out_batches(held_out.data, held_out.split, 1, seed)))
    x, y = (truth[name][..., 0] for name in "xy")
    samples = 1 if all(run.model.is_exact for run in runs) else _CURVE_SAMPLES
    inputs = tf.nest.map_structure(
        lambda tensor: repeat_rows(tensor, samples),
        (batch.episode.context, batch.episode.action, tf.constant(x[None, ..., None])),
    )
    seeds = tf.stack([tf.fill([samples], seed), tf.range(samples)], 1)
    given_x, given_y, owner = (field.numpy() for field in batch.episode.context.packed())
    context, steps = (given_x[:, 0], given_y[:, 0], owner), range(0, len(x), 5)
    canvas = Canvas((1 + 5.5 * len(runs), 1 + 1.7 * len(steps)), layout="constrained")
    grid = canvas.subplots(len(steps), len(runs), sharex=True, sharey=True, squeeze=False)
    for index, (run, column) in enumerate(zip(runs, grid.T, strict=True)):
        result = tf.function(rollout, autograph=False)(run.model, *inputs, seeds)
        means, stddevs = result.mean.numpy()[..., 0], result.stddev.numpy()[..., 0]
        column[0].set_title(run.name)
        draw_curves(column, steps, x, means, stddevs, context, y, f"C{index}")
    canvas.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    source = f"from {samples} prior rollouts" if samples > 1 else "predicted exactly"
    caption = f"The first held-out episode at every fifth step, {source}."
    return Figure("curves.png", "Regression", caption, png(canvas))


def rollouts(run: TrainedRun, held_out: HeldOut, index: int) -> Figure:
    """For pictures that no built-in world made."""
    sheets = Preview(run.model, held_out.data, held_out.split.regime)()["held_out/rollouts"]
    Image.fromarray(mosaic(np.asarray(sheets)[:, None], gap=6)).save(file := io.BytesIO(), "PNG")
    caption = (
        "A block per episode and a column per step: the context, the truth, the prediction. "
        "A black tile is no view. A step without a truth is not scored."
    )
    return Figure(f"rollouts_{index}.png", f"Rollouts of {run.name}", caption, file.getvalue())
