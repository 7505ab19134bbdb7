"""From a table of readings to a trained model, a backtest, forecast.csv and report.html.

    python -m trainers.forecast --table=long.csv --time=date --x=east,north --y=PM10 --workdir=RUN
    python -m trainers.forecast --table=wide.csv --time=date --workdir=RUN

Run it again on the same RUN with new rows, and it merges them in and forecasts without training.
"""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from data_pipelines.tables.layout import Layout, UpdateSettings
from snp_cli.command import Command, import_tensorflow_quietly
from snp_tf.support.errors import UserError
from snp_tf.support.files import check_unused
from snp_tf.support.settings import Settings, setting
from snp_tf.support.storage import Location
from trainers.forecasting.settings import HORIZON, FitSettings, ResultSettings

if TYPE_CHECKING:
    from data_pipelines.tables.history import History
    from trainers.forecasting.forecaster import Forecaster


@dataclasses.dataclass(frozen=True)
class Files(Settings):
    table: str = setting("", "The table: CSV, which may be compressed, .xlsx or Parquet.")
    workdir: str = setting("", "The run folder, which gets the results too.")
    at: str = setting("", "Other places to forecast: a CSV file with the x columns, or like 2,7.5.")


class Plan(NamedTuple):
    """How far and where to forecast."""

    horizon: int
    at: Any


def forecast(given: dict[str, Any]) -> None:
    from data_pipelines.tables import storage

    for group in GROUPS:
        group.pick(given)
    files, results = Files.pick(given), ResultSettings.pick(given)
    folder, seed = Location(files.workdir), FitSettings.pick(given).seed
    fitted = None if (folder / storage.DESCRIPTION).exists() else _fit(given, files, folder)
    import_tensorflow_quietly()
    from trainers.forecasting.report import write_results

    with storage.locked(folder):
        model, plan = fitted or _update(given, files, folder)
        if model.lacks_backtest(folder):
            print("Training the backtest's own model, on the first 80% of the times.")
            model.save_backtest(folder)
        wishes = results.levels, results.paths, results.fill_gaps, seed
        print(*write_results(model, folder, plan.horizon, plan.at, *wishes), sep="\n")


def _fit(given: dict[str, Any], files: Files, folder: Location) -> tuple[Forecaster, Plan]:
    from data_pipelines.tables.files import read_cells
    from data_pipelines.tables.history import History

    layout, wishes = Layout.pick(given), UpdateSettings.pick(given)
    if wishes.replace or wishes.remove:
        raise UserError(f"{folder} holds no readings to replace or remove.")
    if not layout.time:
        raise UserError("--time is required. See --help.")
    check_unused(folder)
    history = History.of(read_cells(Path(files.table), layout.time), layout, wishes.allow_jump)
    plan = _checked_plan(history, given)
    print(history.summary(), flush=True)
    import_tensorflow_quietly()
    from trainers.forecasting.forecaster import Forecaster

    model = Forecaster.fit_history(history, FitSettings.pick(given))
    model.save(folder)
    print(model.describe())
    return model, plan


def _update(given: dict[str, Any], files: Files, folder: Location) -> tuple[Forecaster, Plan]:
    from data_pipelines.tables import storage
    from data_pipelines.tables.files import read_cells
    from trainers.forecasting.forecaster import Forecaster
    from trainers.forecasting.report import check_folder

    model, results = Forecaster.load(folder), ResultSettings.pick(given)
    check_folder(folder, results.paths, results.fill_gaps)
    if "periods" in given and FitSettings.pick(given).cycles != model.trained.settings.cycles:
        raise UserError("The run folder's model has other --periods. Choose a new --workdir.")
    model.history = model.history.with_flags(given)
    table = read_cells(Path(files.table), model.history.layout.time)
    changes = model.update(table, **vars(UpdateSettings.pick(given)))
    plan = _checked_plan(model.history, given)
    print(f"Updating the model in {folder} without training. A new --workdir trains afresh.")
    storage.save(model.history, folder)
    print(changes.summary(), model.history.summary(), model.describe(), sep="\n")
    return model, plan


def _checked_plan(history: History, given: dict[str, Any]) -> Plan:
    """Whatever cannot be forecast is told before training, and before anything is written."""
    from trainers.forecasting import filling, paths, places

    at, results = _read_places(Files.pick(given).at, history.columns.x), ResultSettings.pick(given)
    if (horizon := given.get("horizon")) is None:
        horizon = max(1, places.leads_with_inputs(history, HORIZON, at))
    places.requests_for(history, places.forecast_rows(history, horizon, at))
    if results.paths:
        paths.check_size(history, horizon, results.paths)
        places.requests_for(history, places.forecast_rows(history, horizon, None))
    if results.fill_gaps:
        filling.checked_grid(history)
    if "horizon" not in given and horizon < HORIZON:
        print(f"The horizon is {horizon}, not {HORIZON}, since the known inputs go no further.")
    return Plan(horizon, at)


def _read_places(at: str, x: list[str]) -> Any:
    from data_pipelines.tables.files import read_cells

    if not at:
        return None
    if x and (at.lower().endswith((".csv", ".tsv", ".txt")) or Path(at[:200]).is_file()):
        return read_cells(Path(at), x[0])
    return at.split(",") if len(x) < 2 else [place.split(",") for place in at.split(";")]


GROUPS: list[type[Settings]] = [Files, Layout, UpdateSettings, FitSettings, ResultSettings]
main = Command(__doc__, GROUPS, forecast, ["table", "workdir"], defaults={"horizon": HORIZON})

if __name__ == "__main__":
    main()
