"""Writes a model's results into a folder: tables of forecasts, backtest.json and report.html."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from snp_tf.support.errors import UserError
from snp_tf.support.files import write_whole
from snp_tf.support.storage import Location, PathLike
from trainers import pages
from trainers.forecasting import anomalies, figures
from trainers.forecasting.backtest import FORMAT
from trainers.forecasting.forecaster import Forecaster
from trainers.forecasting.rivals import RIVALS
from trainers.forecasting.settings import LEVELS

SUMMARY = "backtest.json"
# Every backtest.json vouches for these, and from version 2 on it lists any others.
_ALWAYS = ["forecast.csv", "report.html"]
_OTHERS = ["anomalies.csv", "paths.csv", "filled.csv"]
_LATEST_READINGS = 20_000


def write_results(
    model: Forecaster,
    folder: PathLike,
    horizon: int,
    at: Any = None,
    quantiles: Iterable[float] = LEVELS,
    paths: int = 0,
    fill_gaps: bool = False,
    seed: int = 0,
) -> list[str]:
    """Returns lines for the user: the backtest's verdicts, the anomalies and the files."""
    folder, names = Location(folder), check_folder(folder, paths, fill_gaps)
    tables = {"forecast.csv": model.forecast(horizon, at, quantiles)}
    tables["anomalies.csv"] = model.anomalies(latest=_LATEST_READINGS)
    if paths:
        tables["paths.csv"] = model.sample(horizon, paths, seed)
    if fill_gaps:
        tables["filled.csv"] = model.fill_gaps(quantiles)
    backtest, history = model.backtest(horizon), model.history
    summary, flagged = backtest.summary(), anomalies.told(history, tables["anomalies.csv"])
    page = pages.render(
        "forecasting/report.html",
        y=history.columns.y,
        summary=f"{history.summary()} {model.describe()}",
        rivals=RIVALS,
        flagged=flagged,
        figures=figures.draw(model, horizon, at, backtest.scores),
        **summary,
    )
    folder.mkdir()
    for stale in _listed(folder) - {*names}:
        (folder / stale).remove()
    # It goes first, because it marks the others as the product's.
    FORMAT.write(folder / SUMMARY, summary | {"files": names})
    for name, table in tables.items():
        write_whole(folder / name, _for_spreadsheets(table).to_csv(index=False).encode())
    write_whole(folder / "report.html", page)
    return [*summary["verdicts"], *flagged, f"Wrote {', '.join(names)} and {SUMMARY} in {folder}."]


def check_folder(folder: PathLike, paths: int, fill_gaps: bool) -> list[str]:
    """The files that would be written beside backtest.json. None may be a user's."""
    folder = Location(folder)
    FORMAT.check_replaceable(folder / SUMMARY, _ALWAYS)
    others = [name for name, on in zip(_OTHERS, [True, paths, fill_gaps], strict=True) if on]
    for name in others:
        if (folder / name).exists() and name not in _listed(folder):
            raise UserError(
                f"{folder / name} exists already, and is not from an earlier run of this command. "
                "Move it."
            )
    return [*_ALWAYS, *others]


def _listed(folder: Location) -> set[str]:
    if not (folder / SUMMARY).exists():
        return set()
    with FORMAT.reading(folder / SUMMARY) as content:
        return {*_OTHERS} & {*content.get("files", ())}


def _for_spreadsheets(table: pd.DataFrame) -> pd.DataFrame:
    """Text that would run as a formula gets an apostrophe, and whole numbers lose their ".0"."""

    def inert(text: Any) -> Any:
        return text.str.replace(r"^(?!-\d+(?:\.\d+)?$)(?=[-=+@\t\r])", "'", regex=True)

    def written(column: pd.Series) -> pd.Series:
        if column.dtype == float and ((column % 1 == 0) & (column.abs() < 2**53)).all():
            return column.astype("int64")
        return inert(column) if pd.api.types.is_string_dtype(column) else column

    return pd.concat([written(c) for _, c in table.items()], axis=1, keys=inert(table.columns))
