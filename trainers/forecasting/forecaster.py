"""A trained model with the history that it forecasts from."""

import os
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from data_pipelines.tables import cells, storage
from data_pipelines.tables.changes import Changes
from data_pipelines.tables.frames import Table
from data_pipelines.tables.history import History, Wanted
from data_pipelines.tables.layout import Layout
from snp_tf.saving.runs import TABLE_FILE, Run
from snp_tf.support.errors import UserError
from snp_tf.support.files import new_folder
from snp_tf.support.storage import Location, PathLike
from trainers.forecasting import backtest, engines
from trainers.forecasting.columns import result_names
from trainers.forecasting.places import OWN_COLUMNS, forecast_rows
from trainers.forecasting.settings import (
    HORIZON,
    LEVELS,
    FitSettings,
    checked_horizon,
    listed,
    read_levels,
)
from trainers.forecasting.trained import Trained

BACKTEST_FOLDER = "backtest"
# The shares of the times that a backtest needs, and that a model of its own is trained on.
_FEWEST_UNSEEN, _TRAINING_SHARE = 0.15, 0.8


class Forecaster:
    """Results are in the table's units. With several y, a column is called like "PM10_mean"."""

    def __init__(self, trained: Trained, history: History, earlier: Trained | None = None) -> None:
        """`earlier` is the model of the backtest, which has not seen the last times."""
        self._trained, self._earlier = trained, earlier
        self.config, self.model, self.updates = trained.config, trained.model, trained.updates
        self.history = history.with_notes(**trained.notes)

    @classmethod
    def fit(cls, table: Table, allow_jump: bool = False, **settings: Any) -> Self:
        """Trains on the whole table. `settings` are the command's flags."""
        if not isinstance(periods := settings.get("periods", ""), str):
            settings["periods"] = "" if periods is None else listed(periods) or "none"
        settings = {k: listed(v) if isinstance(v, list | tuple) else v for k, v in settings.items()}
        if unknown := settings.keys() - vars(Layout()).keys() - vars(FitSettings()).keys():
            raise UserError(f"There is no setting called {unknown.pop()}.")
        wishes = FitSettings.pick(settings)
        return cls.fit_history(History.of(table, Layout.pick(settings), allow_jump), wishes)

    @classmethod
    def fit_history(cls, history: History, settings: FitSettings) -> Self:
        columns = history.columns
        own = {*OWN_COLUMNS, *result_names(columns.y, LEVELS)}
        if taken := {*columns.series, *columns.x} & own:
            raise UserError(f"A forecast has its own column {taken.pop()!r}. Rename the table's.")
        last = float(np.nanmax(history.last_ticks))
        return cls(Trained.fit(engines.choose(history), history, last, settings), history)

    @classmethod
    def load(cls, workdir: str | os.PathLike) -> Self:
        run = Run(workdir)
        if not (run.folder / TABLE_FILE).exists():
            raise UserError(f"{run.folder} holds no model of a table: it has no {TABLE_FILE}.")
        history, earlier = storage.load(run.folder), None
        if (other := Run(run.folder / BACKTEST_FOLDER)).settings_path.exists():
            earlier = Trained.load(other, other.read_settings()[1])
        return cls(Trained.load(run, history.notes), history, earlier)

    def save(self, workdir: str | os.PathLike) -> None:
        """As a new run folder, which exports like any other."""
        with new_folder(workdir) as draft:
            self._trained.save(draft, {})
            if self._earlier:
                self._earlier.save(draft / BACKTEST_FOLDER, self._earlier.notes)
            storage.save(self.history, draft)

    def save_backtest(self, workdir: PathLike) -> None:
        """Adds the backtest's model to this model's run folder, if it needs one and has none."""
        folder = Location(workdir) / BACKTEST_FOLDER
        if not Run(folder).settings_path.exists() and self._tested() is self._earlier:
            with new_folder(folder) as draft:
                self._tested().save(draft, self._tested().notes)

    def describe(self) -> str:
        """What kind of model this is, and which cycles it follows."""
        return self._trained.engine.describe(self.config, self.model, self.history)

    def update(
        self, table: Table, replace: bool = False, remove: bool = False, allow_jump: bool = False
    ) -> Changes:
        """Merges new or corrected rows in, without training. See `History.updated`."""
        self.history, changes = self.history.updated(table, replace, remove, allow_jump)
        return changes

    def backtest(self, horizon: int = HORIZON) -> backtest.Backtest:
        """Scores readings that its model never saw. The first call may train that model."""
        horizon, tested = checked_horizon(horizon), self._tested()
        return backtest.run(self.history.with_notes(**tested.notes), tested.project, horizon)

    def forecast(
        self, horizon: int = HORIZON, at: Any = None, quantiles: Iterable[float] = LEVELS
    ) -> pd.DataFrame:
        """One row for each series, lead and place, from that series' last time."""
        rows = forecast_rows(self.history, checked_horizon(horizon), at)
        wanted = self.history.locate(rows, rows["valid_time"])
        issued = self.history.last_ticks[wanted.series]
        return pd.concat([rows, self._at(wanted, issued, read_levels(quantiles))], axis=1)

    def predict(self, wanted: pd.DataFrame, quantiles: Iterable[float] = LEVELS) -> pd.DataFrame:
        """y at the series, time and place of each row, from the readings up to that time."""
        located = self.history.locate(wanted)
        return self._at(located, located.ticks, read_levels(quantiles))

    def _at(self, wanted: Wanted, issued: np.ndarray, levels: Sequence[float]) -> pd.DataFrame:
        history = self.history
        known = (wanted.series >= 0) & (issued >= engines.first_ticks(history)[wanted.series])
        if not known.all():
            cells.refuse(wanted.times, ~known, "comes before any reading of its series.")
        requests = engines.Requests(
            wanted.series, wanted.place, wanted.coordinates, wanted.ticks, issued, wanted.inputs
        )
        predicted = self._trained.project(history, requests, levels)
        names = result_names(history.columns.y, levels)
        return pd.DataFrame(predicted.reshape(len(issued), -1), wanted.times.index, names)

    def _tested(self) -> Trained:
        """The model itself if enough times have come since its fit, or else an earlier one."""
        ticks, trained = np.unique(self.history.arrays.ticks), self._trained
        if np.mean(ticks > trained.until) >= _FEWEST_UNSEEN:
            return trained
        if not self._earlier:
            until = float(ticks[int(_TRAINING_SHARE * len(ticks)) - 1])
            self._earlier = Trained.fit(trained.engine, self.history, until, trained.settings)
        return self._earlier
