"""A trained model with the history that it forecasts from."""

import os
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from data_pipelines.tables import cells, storage
from data_pipelines.tables.changes import Changes
from data_pipelines.tables.frames import Table
from data_pipelines.tables.history import History, Wanted
from data_pipelines.tables.layout import Layout
from snp_tf.models.configs import Config
from snp_tf.models.kalman.model import Kalman
from snp_tf.saving.runs import TABLE_FILE, Run
from snp_tf.support.errors import UserError
from snp_tf.support.files import new_folder
from trainers.forecasting import backtest, fitting, preparing
from trainers.forecasting.places import OWN_COLUMNS, forecast_rows
from trainers.forecasting.projecting import STATISTICS, Projector
from trainers.forecasting.settings import FitSettings, ForecastSettings


class Forecaster:
    """Results are in the table's units. With several y, a column is called like "PM10_mean"."""

    def __init__(self, config: Config, model: Kalman, history: History, updates: int) -> None:
        self.config, self.model, self.history, self.updates = config, model, history, updates
        self._project = Projector(model)

    @classmethod
    def fit(cls, table: Table, allow_jump: bool = False, **settings: Any) -> Self:
        """Trains on the first 80% of the table's times. `settings` are the command's flags."""
        settings = {
            k: ",".join(v) if isinstance(v, list | tuple) else v for k, v in settings.items()
        }
        if unknown := settings.keys() - vars(Layout()).keys() - vars(FitSettings()).keys():
            raise UserError(f"There is no setting called {unknown.pop()}.")
        history = History.of(table, Layout.pick(settings), allow_jump)
        return cls.fit_history(history, FitSettings.pick(settings))

    @classmethod
    def fit_history(cls, history: History, settings: FitSettings) -> Self:
        columns = history.columns
        if taken := {*columns.series, *columns.x} & {*OWN_COLUMNS, *_result_names(columns.y)}:
            raise UserError(f"A forecast has its own column {taken.pop()!r}. Rename the table's.")
        history = preparing.prepared(history)
        steps = preparing.steps_of(history, preparing.in_training_span(history))
        config, model, updates = fitting.fit(steps, preparing.periods(history), settings)
        return cls(config, model, history, updates)

    @classmethod
    def load(cls, workdir: str | os.PathLike) -> Self:
        run = Run(workdir)
        if not (run.folder / TABLE_FILE).exists():
            raise UserError(f"{run.folder} holds no model of a table: it has no {TABLE_FILE}.")
        config, model = run.load_model()
        return cls(config, cast(Kalman, model), storage.load(run.folder), run.step)

    def save(self, workdir: str | os.PathLike) -> None:
        """As a new run folder, which exports like any other."""
        with new_folder(workdir) as draft:
            (run := Run(draft)).write_settings(self.config, {})
            run.save(self.updates, self.model, {})
            storage.save(self.history, run.folder)

    def update(
        self, table: Table, replace: bool = False, remove: bool = False, allow_jump: bool = False
    ) -> Changes:
        """Merges new or corrected rows in, without training. See `History.updated`."""
        self.history, changes = self.history.updated(table, replace, remove, allow_jump)
        return changes

    def backtest(self, horizon: int = ForecastSettings.horizon) -> backtest.Backtest:
        return backtest.run(self.history, self._project, ForecastSettings(horizon).horizon)

    def forecast(self, horizon: int = ForecastSettings.horizon, at: Any = None) -> pd.DataFrame:
        """One row for each series, lead and place, from that series' last time."""
        rows = forecast_rows(self.history, ForecastSettings(horizon).horizon, at)
        return pd.concat([rows, self._at(self.history.locate(rows, rows["valid_time"]))], axis=1)

    def predict(self, wanted: pd.DataFrame) -> pd.DataFrame:
        """y at the series, time and place of each row, from the readings up to that time."""
        return self._at(self.history.locate(wanted))

    def _at(self, wanted: Wanted) -> pd.DataFrame:
        history, steps = self.history, preparing.steps_of(self.history)
        origin = steps.latest(wanted.series, wanted.ticks)
        if (origin < 0).any():
            cells.refuse(wanted.times, origin < 0, "comes before any reading of its series.")
        x = (wanted.coordinates - preparing.offset(history, "x")).astype(np.float32)
        predicted = self._project(steps, origin, wanted.ticks, x)
        if (offset := preparing.offset(history, "y")).any():
            predicted = predicted + offset[:, None]
        names = _result_names(history.columns.y)
        return pd.DataFrame(predicted.reshape(len(x), -1), wanted.times.index, names)


def _result_names(y: tuple[str, ...]) -> list[str]:
    return [f"{name}_{part}" if len(y) > 1 else part for name in y for part in STATISTICS]
