"""From a table of readings to a trained model, a backtest, forecast.csv and report.html.

    python -m trainers.forecast --table=long.csv --time=date --x=east,north --y=PM10 --workdir=RUN
    python -m trainers.forecast --table=wide.csv --time=date --workdir=RUN

Run it again on the same RUN with new rows, and it merges them in and forecasts without training.
"""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

from data_pipelines.tables.layout import Layout, UpdateSettings
from snp_cli.command import Command
from snp_tf.support.errors import UserError
from snp_tf.support.files import check_unused
from snp_tf.support.settings import Settings, setting
from snp_tf.support.storage import Location
from trainers.forecasting.settings import HORIZON, FitSettings

if TYPE_CHECKING:
    from data_pipelines.tables.history import History
    from trainers.forecasting.forecaster import Forecaster


@dataclasses.dataclass(frozen=True)
class Files(Settings):
    table: str = setting("", "The table: CSV, which may be compressed, .xlsx or Parquet.")
    workdir: str = setting("", "The run folder, which gets the results too.")
    at: str = setting("", "Other places to forecast: a CSV file with the x columns, or like 2,7.5.")


def forecast(given: dict[str, Any]) -> None:
    from data_pipelines.tables import storage
    from trainers.forecasting.report import write_results

    files, horizon = Files.pick(given), given.get("horizon", HORIZON)
    folder = Location(files.workdir)
    fitted = None if (folder / storage.DESCRIPTION).exists() else _fit(given, files, folder)
    with storage.locked(folder):
        model, at = fitted or _update(given, files, folder)
        model.save_backtest(folder)
        print(*write_results(model, folder, horizon, at), sep="\n")
    print(f"Wrote forecast.csv, backtest.json and report.html in {folder}.")


def _fit(given: dict[str, Any], files: Files, folder: Location) -> tuple["Forecaster", Any]:
    from data_pipelines.tables.files import read_cells
    from data_pipelines.tables.history import History
    from trainers.forecasting.forecaster import Forecaster

    layout, wishes = Layout.pick(given), UpdateSettings.pick(given)
    if wishes.replace or wishes.remove:
        raise UserError(f"{folder} holds no readings to replace or remove.")
    if not layout.time:
        raise UserError("--time is required. See --help.")
    check_unused(folder)
    history = History.of(read_cells(Path(files.table), layout.time), layout, wishes.allow_jump)
    at = _checked_places(history, given)
    print(history.summary())
    model = Forecaster.fit_history(history, FitSettings.pick(given))
    model.save(folder)
    print(model.describe())
    return model, at


def _update(given: dict[str, Any], files: Files, folder: Location) -> tuple["Forecaster", Any]:
    from data_pipelines.tables import storage
    from data_pipelines.tables.files import read_cells
    from trainers.forecasting.forecaster import Forecaster

    model = Forecaster.load(folder)
    model.history = model.history.with_flags(given)
    table = read_cells(Path(files.table), model.history.layout.time)
    changes = model.update(table, **vars(UpdateSettings.pick(given)))
    at = _checked_places(model.history, given)
    print(f"Updating the model in {folder} without training. A new --workdir trains afresh.")
    storage.save(model.history, folder)
    print(changes.summary(), model.history.summary(), sep="\n")
    return model, at


def _checked_places(history: "History", given: dict[str, Any]) -> Any:
    """Whatever is wrong with --at is told before training, and before anything is written."""
    from trainers.forecasting.places import forecast_rows

    at = _read_places(Files.pick(given).at, history.columns.x)
    forecast_rows(history, given.get("horizon", HORIZON), at)
    return at


def _read_places(at: str, x: list[str]) -> Any:
    from data_pipelines.tables.files import read_cells

    if not at:
        return None
    if x and (at.lower().endswith((".csv", ".tsv", ".txt")) or Path(at[:200]).is_file()):
        return read_cells(Path(at), x[0])
    return at.split(",") if len(x) < 2 else [place.split(",") for place in at.split(";")]


GROUPS = [Files, Layout, UpdateSettings, FitSettings]
main = Command(__doc__, GROUPS, forecast, ["table", "workdir"], defaults={"horizon": HORIZON})

if __name__ == "__main__":
    main()
