"""The cycles that rivals, gaps and paths follow, whichever engine made the model."""

import numpy as np

from data_pipelines.tables.history import History
from snp_tf.support.errors import UserError
from trainers.forecasting.grid import Grid
from trainers.forecasting.periods import find_periods
from trainers.forecasting.settings import FitSettings


def periods_of(history: History, settings: FitSettings, until: float = np.inf) -> list[float]:
    """In steps: those of the settings, or else those that the readings up to `until` show."""
    if settings.cycles is not None:
        return [*settings.cycles.values()]
    try:
        values = Grid.of(history, until).values
    except UserError:
        # The readings are too scattered for a periodogram.
        return [*history.calendar.cycles().values()]
    return [*find_periods(values, history.calendar.cycles()).values()]
