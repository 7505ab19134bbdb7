"""Writes forecast.csv, backtest.json and report.html."""

from typing import Any

import pandas as pd

from snp_tf.support.files import write_whole
from snp_tf.support.storage import Location, PathLike
from trainers import pages
from trainers.forecasting import plots
from trainers.forecasting.backtest import FORMAT
from trainers.forecasting.forecaster import Forecaster


def write_results(model: Forecaster, folder: PathLike, horizon: int, at: Any = None) -> list[str]:
    """Returns the backtest's verdicts."""
    folder = Location(folder)
    FORMAT.check_replaceable(folder / "backtest.json", ["forecast.csv", "report.html"])
    forecast, backtest = model.forecast(horizon, at), model.backtest(horizon)
    # It goes first, because it marks the other two as the product's.
    FORMAT.write(folder / "backtest.json", summary := backtest.summary())
    write_whole(folder / "forecast.csv", _for_spreadsheets(forecast).to_csv(index=False).encode())
    figures = plots.draw(model.history, forecast, backtest)
    values = {"y": model.history.columns.y, "summary": model.history.summary(), "figures": figures}
    write_whole(
        folder / "report.html", pages.render("forecasting/report.html", **summary, **values)
    )
    return summary["verdicts"]


def _for_spreadsheets(table: pd.DataFrame) -> pd.DataFrame:
    """Text that would run as a formula gets an apostrophe, and whole numbers lose their ".0"."""

    def inert(text: Any) -> Any:
        return text.str.replace(r"^(?!-\d+(?:\.\d+)?$)(?=[-=+@\t\r])", "'", regex=True)

    def written(column: pd.Series) -> pd.Series:
        if column.dtype == float and ((column % 1 == 0) & (column.abs() < 2**53)).all():
            return column.astype("int64")
        return inert(column) if pd.api.types.is_string_dtype(column) else column

    return pd.concat([written(c) for _, c in table.items()], axis=1, keys=inert(table.columns))
