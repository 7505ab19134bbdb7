"""A trained model with the history that it forecasts from."""

import os
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from data_pipelines.tables import cells
from data_pipelines.tables.layout import Layout
from data_pipelines.tables.readings import pick
from snp_tf.models.configs import Config
from snp_tf.models.kalman.model import Kalman
from snp_tf.saving.runs import TABLE_FILE, Run
from snp_tf.support.errors import UserError
from snp_tf.support.files import new_folder
from trainers.forecasting import backtest, fitting
from trainers.forecasting.history import History
from trainers.forecasting.places import OWN_COLUMNS, forecast_rows, read_places
from trainers.forecasting.projecting import STATISTICS, Projector
from trainers.forecasting.settings import FitSettings, ForecastSettings


class Forecaster:
    """Results are in the table's units. With several y, a column is called like "PM10_mean"."""

    def __init__(self, config: Config, model: Kalman, history: History, updates: int) -> None:
        self.config, self.model, self.history, self.updates = config, model, history, updates
        self._project = Projector(model)

    @classmethod
    def fit(cls, table: pd.DataFrame, **settings: Any) -> Self:
        """Trains on the first 80% of the table's times. `settings` are the command's flags."""
        settings = {
            k: ",".join(v) if isinstance(v, list | tuple) else v for k, v in settings.items()
        }
        if unknown := settings.keys() - vars(Layout()).keys() - vars(FitSettings()).keys():
            raise UserError(f"There is no setting called {unknown.pop()}.")
        return cls.fit_history(History.of(table, Layout.pick(settings)), FitSettings.pick(settings))

    @classmethod
    def fit_history(cls, history: History, settings: FitSettings) -> Self:
        columns = history.columns
        if taken := {*columns.series, *columns.x} & {*OWN_COLUMNS, *_result_names(columns.y)}:
            raise UserError(f"A forecast has its own column {taken.pop()!r}. Rename the table's.")
        steps = history.steps_where(history.ticks <= history.trained_until)
        periods = history.calendar.periods(history.trained_until)
        config, model, updates = fitting.fit(steps, periods, settings)
        return cls(config, model, history, updates)

    @classmethod
    def load(cls, workdir: str | os.PathLike) -> Self:
        run = Run(workdir)
        if not (run.folder / TABLE_FILE).exists():
            raise UserError(f"{run.folder} holds no model of a table: it has no {TABLE_FILE}.")
        config, model = run.load_model()
        return cls(config, cast(Kalman, model), History.load(run.folder), run.step)

    def save(self, workdir: str | os.PathLike) -> None:
        """As a new run folder, which exports like any other."""
        with new_folder(workdir) as draft:
            (run := Run(draft)).write_settings(self.config, {})
            run.save(self.updates, self.model, {})
            self.history.save(run.folder)

    def update(self, table: pd.DataFrame) -> None:
        """Takes new rows, or the whole table again, without training."""
        self.history = self.history.updated(table)

    def backtest(self, horizon: int = ForecastSettings.horizon) -> backtest.Backtest:
        return backtest.run(self.history, self._project, ForecastSettings(horizon).horizon)

    def forecast(self, horizon: int = ForecastSettings.horizon, at: Any = None) -> pd.DataFrame:
        """One row for each series, lead and place, from that series' last time."""
        rows = forecast_rows(self.history, ForecastSettings(horizon).horizon, at)
        return pd.concat([rows, self._at(rows, rows["valid_time"])], axis=1)

    def predict(self, wanted: pd.DataFrame) -> pd.DataFrame:
        """y at the series, time and place of each row, from the readings up to that time."""
        columns, layout = self.history.columns, self.history.layout
        rows = read_places(self.history, wanted)
        for name, column in pick(wanted, columns.series).items():
            rows[name] = cells.text(column)
        written = pick(wanted, [columns.time])[columns.time]
        times, _ = cells.times(written, layout.date_format, "point", columns.dates)
        return self._at(rows, times)

    def _at(self, rows: pd.DataFrame, times: pd.Series) -> pd.DataFrame:
        history, names = self.history, list(self.history.columns.series)
        series, ticks = np.zeros(len(rows), int), history.calendar.ticks(times)
        if names:
            known = pd.MultiIndex.from_frame(history.readings[names].drop_duplicates())
            series = known.get_indexer(pd.MultiIndex.from_frame(rows[names]))
        origin = history.steps.latest(series, ticks)
        if (origin < 0).any():
            cells.refuse(times, pd.Series(origin < 0), "comes before any reading of its series.")
        x = history.columns.knowing(history.readings).positions(rows)
        predicted = self._project(history.steps, origin, ticks, x).reshape(len(rows), -1)
        return pd.DataFrame(predicted, rows.index, _result_names(history.columns.y))


def _result_names(y: tuple[str, ...]) -> list[str]:
    return [f"{name}_{part}" if len(y) > 1 else part for name in y for part in STATISTICS]
