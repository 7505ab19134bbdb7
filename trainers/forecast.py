"""From a table of readings to a trained model, a backtest, forecast.csv and report.html.

    python -m trainers.forecast --table=long.csv --time=date --x=east,north --y=PM10 --workdir=RUN
    python -m trainers.forecast --table=wide.csv --time=date --workdir=RUN

Run it again on the same RUN with new rows, and it updates the forecast without training.
"""

import dataclasses
from pathlib import Path
from typing import Any

from data_pipelines.tables.layout import Layout, folded
from snp_cli.command import Command
from snp_tf.support.errors import UserError
from snp_tf.support.files import check_unused
from snp_tf.support.settings import Settings, describe_changes, setting
from snp_tf.support.storage import Location
from trainers.forecasting.settings import FitSettings, ForecastSettings


@dataclasses.dataclass(frozen=True)
class Files(Settings):
    table: str = setting("", "The CSV file.")
    workdir: str = setting("", "The run folder, which gets the results too.")
    at: str = setting("", "Other places to forecast: a CSV file with the x columns, or like 2,7.5.")


def forecast(given: dict[str, Any]) -> None:
    from data_pipelines.tables.files import read_cells
    from snp_tf.saving.runs import TABLE_FILE
    from trainers.forecasting.forecaster import Forecaster
    from trainers.forecasting.history import History
    from trainers.forecasting.places import forecast_rows
    from trainers.forecasting.report import write_results

    files, horizon = Files.pick(given), ForecastSettings.pick(given).horizon
    folder, table = Location(files.workdir), Path(files.table)
    if trained := (folder / TABLE_FILE).exists():
        model = Forecaster.load(folder)
        history = dataclasses.replace(model.history, layout=_relaid(model.history.layout, given))
        history = history.updated(read_cells(table, history.layout.time))
    else:
        if not (layout := Layout.pick(given)).time:
            raise UserError("--time is required. See --help.")
        check_unused(folder)
        history = History.of(read_cells(table, layout.time), layout)
    at = _read_places(files.at, history.columns.x)
    # Whatever is wrong with them is told before training, and before anything is written.
    forecast_rows(history, horizon, at)
    print(history.summary())
    if trained:
        print(f"Updating the model in {folder} without training. A new --workdir trains afresh.")
        model.history = history
        history.save(folder)
    else:
        model = Forecaster.fit_history(history, FitSettings.pick(given))
        model.save(folder)
    print(*write_results(model, folder, horizon, at), sep="\n")
    print(f"Wrote forecast.csv, backtest.json and report.html in {folder}.")


def _relaid(stored: Layout, given: dict[str, Any]) -> Layout:
    """New rows may be spelled in another way, but their columns must mean the same."""
    columns = ("time", "x", "y", "series")
    before, now = ({k: folded(v[k]) for k in columns if k in v} for v in (vars(stored), given))
    if changes := describe_changes(before, now):
        raise UserError(f"The run folder's model has {changes}. Choose a new --workdir.")
    return Layout.pick(vars(stored) | given)


def _read_places(at: str, x: list[str]) -> Any:
    from data_pipelines.tables.files import read_cells

    if not at:
        return None
    if x and (at.lower().endswith((".csv", ".tsv", ".txt")) or Path(at[:200]).is_file()):
        return read_cells(Path(at), x[0])
    return at.split(",") if len(x) < 2 else [place.split(",") for place in at.split(";")]


GROUPS = [Files, Layout, ForecastSettings, FitSettings]
main = Command(__doc__, GROUPS, forecast, required=["table", "workdir"])

if __name__ == "__main__":
    main()
