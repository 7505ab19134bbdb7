"""A trained model with the history that it forecasts from."""

import os
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd

from data_pipelines.tables import storage
from data_pipelines.tables.changes import Changes
from data_pipelines.tables.frames import Table
from data_pipelines.tables.history import History
from data_pipelines.tables.layout import Layout
from snp_tf.saving.runs import TABLE_FILE, Run
from snp_tf.support.errors import UserError
from snp_tf.support.files import check_unused, new_folder
from snp_tf.support.storage import Location, PathLike
from trainers.forecasting import anomalies, backtest, engines, filling, places
from trainers.forecasting.columns import beside, result_names
from trainers.forecasting.paths import sample
from trainers.forecasting.settings import (
    HORIZON,
    LEVELS,
    FitSettings,
    checked_horizon,
    listed,
    read_levels,
)
from trainers.forecasting.trained import Trained, constant_columns

BACKTEST_FOLDER = "backtest"
# The shares of the times that a backtest needs, and that a model of its own is trained on.
_FEWEST_UNSEEN, _TRAINING_SHARE = 0.15, 0.8


class Forecaster:
    """Results are in the table's units. With several y, a column is called like "PM10_mean"."""

    def __init__(self, trained: Trained, history: History, earlier: Trained | None = None) -> None:
        """`earlier` is the model of the backtest, which has not seen the last times."""
        self.trained, self._earlier = trained, earlier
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
        own = {*places.OWN_COLUMNS, *result_names(columns.y, LEVELS)}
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
            self.trained.save(draft, {})
            if self._earlier:
                self._earlier.save(draft / BACKTEST_FOLDER, self._earlier.notes)
            storage.save(self.history, draft)

    def lacks_backtest(self, workdir: PathLike) -> bool:
        """Whether the backtest needs a model of its own, which this model's run folder has not."""
        stored = Run(Location(workdir) / BACKTEST_FOLDER).settings_path.exists()
        return not (stored or self._can_test_itself() or self._earlier_end() is None)

    def save_backtest(self, workdir: PathLike) -> None:
        """Adds that model to the run folder, and trains it if need be."""
        check_unused(folder := Location(workdir) / BACKTEST_FOLDER)
        if tested := self.tested():
            with new_folder(folder) as draft:
                tested.save(draft, tested.notes)

    def describe(self) -> str:
        """What kind of model this is, and which cycles it follows."""
        return self.trained.engine.describe(self.config, self.model, self.history)

    def update(
        self, table: Table, replace: bool = False, remove: bool = False, allow_jump: bool = False
    ) -> Changes:
        """Merges new or corrected rows in, without training. See `History.updated`."""
        self.history, changes = self.history.updated(table, replace, remove, allow_jump)
        if changes.new_places and (
            noted := getattr(self.trained.engine, "notes_on_new_places", None)
        ):
            self.history = self.history.with_notes(**noted(self.config, self.history))
        return changes

    def forecast(
        self, horizon: int = HORIZON, at: Any = None, quantiles: Iterable[float] = LEVELS
    ) -> pd.DataFrame:
        """One row for each series, lead and place, from that series' last time."""
        rows = places.forecast_rows(self.history, checked_horizon(horizon), at)
        return beside(rows, self._at(places.requests_for(self.history, rows), quantiles))

    def predict(self, wanted: pd.DataFrame, quantiles: Iterable[float] = LEVELS) -> pd.DataFrame:
        """y at the series, time and place of each row, from the readings up to that time."""
        rows = self.history.locate(wanted)
        requests = places.checked_requests(self.history, rows, rows.ticks)
        return self._at(requests, quantiles).set_axis(rows.times.index)

    def sample(self, horizon: int = HORIZON, paths: int = 200, seed: int = 0) -> pd.DataFrame:
        """The rows of `forecast` for each `path`, with values of y that are drawn together."""
        return sample(self.history, self.trained, checked_horizon(horizon), paths, seed)

    def fill_gaps(self, quantiles: Iterable[float] = LEVELS) -> pd.DataFrame:
        """The readings that are missing within each series, from earlier and later ones."""
        return filling.filled(self.history, self.trained.settings, read_levels(quantiles))

    def anomalies(self, since: Any = None, latest: int | None = None) -> pd.DataFrame:
        """Scores the readings from the time `since` on, or at most the `latest` so many rows."""
        return anomalies.score(self.history, self.trained, since, latest)

    def backtest(self, horizon: int = HORIZON) -> backtest.Backtest:
        """Scores readings that its model never saw. The first call may train that model."""
        horizon = checked_horizon(horizon)
        if tested := self.tested():
            return backtest.run(self.history, tested, horizon)
        return backtest.Backtest.without_scores(
            "some y never changes in the first 80% of the times."
        )

    def tested(self) -> Trained | None:
        """The backtest's model: this one, or else one of the earlier times, if they vary."""
        if self._can_test_itself():
            return self.trained
        if not self._earlier and (until := self._earlier_end()) is not None:
            engine, settings = self.trained.engine, self.trained.settings
            self._earlier = Trained.fit(engine, self.history, until, settings)
        return self._earlier

    def _earlier_end(self) -> float | None:
        ticks = np.unique(self.history.arrays.ticks)
        until = float(ticks[max(0, int(_TRAINING_SHARE * len(ticks)) - 1)])
        return None if constant_columns(self.history, until) else until

    def _can_test_itself(self) -> bool:
        unseen = np.unique(self.history.arrays.ticks) > self.trained.until
        return bool(unseen.mean() >= _FEWEST_UNSEEN)

    def _at(self, requests: engines.Requests, quantiles: Iterable[float]) -> pd.DataFrame:
        names = result_names(self.history.columns.y, levels := read_levels(quantiles))
        predicted = self.trained.project(self.history, requests, levels)
        return pd.DataFrame(predicted.reshape(-1, len(names)), columns=names)
