"""The engine of the seasonal model, for readings that return to the same places at even times."""

from typing import Any

import numpy as np

from data_pipelines.tables.history import History
from snp_tf.models.seasonal.config import SeasonalConfig
from snp_tf.models.seasonal.model import Seasonal
from trainers.forecasting.grid import distinct_places
from trainers.forecasting.seasonal.fitting import fit
from trainers.forecasting.seasonal.projecting import Projector

__all__ = ["Projector", "describe", "fit", "notes", "notes_on_new_places"]


def notes(history: History, until: float) -> dict[str, list[str]]:
    """For an export's client: what follows the coordinates in x, and the columns of y in y."""
    names, ahead = np.array(history.input_names, str), history.known_ahead
    return {"inputs_in_x": names[ahead].tolist(), "inputs_in_y": names[~ahead].tolist()}


def notes_on_new_places(config: SeasonalConfig, history: History) -> dict[str, Any]:
    """An export gives them room in its memory; see `SeasonalConfig.with_notes`."""
    return {"later_places": distinct_places(history)[0][config.places :].tolist()}


def describe(config: SeasonalConfig, model: Seasonal, history: History) -> str:
    names = {length: f" (a {name})" for name, length in history.calendar.cycles().items()}
    periods = [period for period in model.decoder.readout.reader.periods.numpy() if period]
    cycles = ", ".join(f"{period:.6g} steps{names.get(period, '')}" for period in periods)
    return (
        f"The seasonal model reads the last {config.window:,} steps, and follows "
        f"{f'cycles of {cycles}' if cycles else 'no cycle'}. --periods sets them."
    )
