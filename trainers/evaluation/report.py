"""Writes an evaluation's folder: metrics.json, the figures, and report.html, which holds both."""

import math
import re
from typing import Any

from snp_tf.support.files import write_whole
from snp_tf.support.storage import Location
from trainers.evaluation.hidden_face import SHARES
from trainers.evaluation.summary import FORMAT, METRICS
from trainers.pages import Figure, render

# Every name that a figure or the page may get.
_FILES = re.compile(
    r"report\.html|rollouts\.gif|"
    r"(errors|curves|rollouts(_\d+)?|hidden_face|resynchronisation)\.png",
    re.IGNORECASE,
)


def check_replaceable(folder: Location) -> None:
    """Refuses a folder that has files with an evaluation's names, unless it is an earlier one."""
    FORMAT.check_replaceable(folder / "metrics.json", filter(_FILES.fullmatch, folder.names()))


def write_metrics(folder: Location, summary: dict[str, Any]) -> None:
    """It goes first, because it marks the other files as an evaluation's."""
    check_replaceable(folder)
    FORMAT.write(folder / "metrics.json", summary)


def write_report(folder: Location, summary: dict[str, Any], figures: list[Figure]) -> Location:
    page = render(
        "evaluation/report.html",
        **summary,
        figures=figures,
        meanings=METRICS,
        shares=SHARES,
        show=with_error,
    )
    files = {figure.file: figure.content for figure in figures} | {"report.html": page}
    for name, content in files.items():
        write_whole(folder / name, content)
    return folder / "report.html"


def with_error(estimate: dict[str, float | None]) -> str:
    """Such as "0.483 ± 0.0081": both to the second digit of the standard error."""
    mean, error = estimate["mean"], estimate["stderr"]
    if mean is None or not error:
        return "" if mean is None else f"{mean:.4g}"
    digits = min(6, max(0, 1 - math.floor(math.log10(error))))
    return f"{mean:,.{digits}f} ± {error:,.{digits}f}"
