"""Writes an evaluation's figures, and report.html, which holds them and the metrics."""

import math
from collections.abc import Iterator
from typing import Any

from snp_tf.support.files import write_whole
from snp_tf.support.storage import Location
from trainers.evaluation.baselines import MEANINGS
from trainers.evaluation.measuring import EXPERIMENTS
from trainers.evaluation.summary import METRICS, WINDOWS
from trainers.pages import Figure, render

_SHOWN_BY_WINDOW = ("mean_error", "relative_mean_error", "spread")


def write_report(folder: Location, summary: dict[str, Any], figures: list[Figure]) -> Location:
    page = render(
        "evaluation/report.html",
        **summary,
        figures=figures,
        meanings=METRICS,
        baseline_meanings=MEANINGS,
        experiments=EXPERIMENTS,
        by_window=_by_window(summary),
        show=with_error,
    )
    files = {figure.file: figure.content for figure in figures} | {"report.html": page}
    for name, content in files.items():
        write_whole(folder / name, content)
    return folder / "report.html"


def headlines(summary: dict[str, Any]) -> Iterator[str]:
    """The lines that the command prints."""
    for name, run in summary["runs"].items():
        metrics = run["metrics"]
        inside = (f"{m} {with_error(metrics[m]['inside'])}" for m in ("nll", "relative_mse"))
        yield f"{name}: {', '.join(inside)}, within the training length."
        for metric, windows in _by_window(summary).items():
            values = (f"{window} {with_error(metrics[metric][window])}" for window in windows)
            yield f"  {metric} ({metrics[metric]['unit']}): {'; '.join(values)}"
        for experiment in EXPERIMENTS.keys() & run.keys():
            values = (f"{figure} {with_error(value)}" for figure, value in run[experiment].items())
            yield f"  {experiment}: {', '.join(values)}"


def _by_window(summary: dict[str, Any]) -> dict[str, list[str]]:
    """Metrics of pictures, each with the spans that have a value. A cut window would mislead."""
    metrics, length = (
        next(iter(summary["runs"].values()))["metrics"],
        summary["conditions"]["length"],
    )
    whole = [name for name, steps in WINDOWS.items() if steps.stop <= length]
    return {
        name: [window for window in whole if metrics[name][window]["mean"] is not None] or ["all"]
        for name in _SHOWN_BY_WINDOW
        if name in metrics
    }


def with_error(estimate: dict[str, float | None]) -> str:
    """Such as "0.483 ± 0.0081": both to the second digit of the standard error."""
    mean, error = estimate["mean"], estimate["stderr"]
    if mean is None or not error:
        return "" if mean is None else f"{mean:.4g}"
    digits = min(6, max(0, 1 - math.floor(math.log10(error))))
    return f"{mean:,.{digits}f} ± {error:,.{digits}f}"
