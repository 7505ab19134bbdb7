"""A model that an engine has fitted, and how it is kept in a run folder."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from data_pipelines.tables.history import History
from snp_tf.models.configs import Config
from snp_tf.saving.runs import Run
from snp_tf.support.errors import UserError
from snp_tf.support.storage import PathLike
from trainers.forecasting import engines
from trainers.forecasting.settings import FitSettings


class Trained:
    """`notes` are those that a history must carry for this model, such as `trained_until`."""

    def __init__(self, config: Config, model: Any, updates: int, notes: Mapping[str, Any]) -> None:
        self.config, self.model, self.updates, self.notes = config, model, updates, dict(notes)
        self.engine = engines.engine_of(type(config))

    @classmethod
    def fit(
        cls, engine: engines.Engine, history: History, until: float, settings: FitSettings
    ) -> Self:
        """From the readings up to the tick `until`."""
        if constant := constant_columns(history, until):
            raise UserError(f"Column {constant[0]!r} has no two different readings to train on.")
        notes = {"trained_until": until, "settings": vars(settings)}
        notes |= engine.notes(history, until) if hasattr(engine, "notes") else {}
        return cls(*engine.fit(history.with_notes(**notes), until, settings), notes)

    @classmethod
    def load(cls, run: Run, notes: Mapping[str, Any]) -> Self:
        config, model = run.load_model()
        return cls(config, model, run.step, notes)

    def save(self, folder: PathLike, training: Mapping[str, Any]) -> None:
        (run := Run(folder)).write_settings(self.config, training)
        run.save(self.updates, self.model, {})

    def project(
        self, history: History, requests: engines.Requests, levels: Sequence[float]
    ) -> np.ndarray:
        """See `engines.Project`."""
        if any(history.notes.get(name) != value for name, value in self.notes.items()):
            history = history.with_notes(**self.notes)
        return self._projector(history, requests, levels)

    @functools.cached_property
    def _projector(self) -> engines.Project:
        return self.engine.Projector(self.model)

    @property
    def until(self) -> float:
        """The last tick that the fit saw."""
        return self.notes["trained_until"]

    @property
    def settings(self) -> FitSettings:
        return FitSettings.pick(self.notes.get("settings", {}))


def constant_columns(history: History, until: float) -> list[str]:
    y = history.arrays.y[history.arrays.ticks <= until]
    varies = np.fmin.reduce(y, initial=np.inf) < np.fmax.reduce(y, initial=-np.inf)
    return [name for name, own in zip(history.columns.y, varies, strict=True) if not own]
