"""Fits the seasonal model to a table: the closed-form parts, and then the pretrained networks."""

import numpy as np

from data_pipelines.tables.history import History
from snp_tf.models.seasonal.config import SeasonalConfig
from snp_tf.models.seasonal.model import Seasonal
from snp_tf.models.seasonal.reader import window_length
from trainers.forecasting.grid import Grid
from trainers.forecasting.periods import find_periods
from trainers.forecasting.seasonal.calibration import (
    best_anchoring,
    best_field_schedule,
    best_widening,
)
from trainers.forecasting.seasonal.examples import draw_queries, read_labelled, useful_length
from trainers.forecasting.seasonal.projecting import tape_of
from trainers.forecasting.seasonal.tuning import fine_tune
from trainers.forecasting.settings import FitSettings
from trainers.training.learner import seeded_initializers

# Fewer readings than this would teach the networks less than they would mislead them.
_FEWEST_READINGS = 300
_MOST_ORIGINS, _LEADS = 16_000, 5
_USUAL_HORIZON, _LEAST_HORIZON = 32, 12


def fit(
    history: History, until: float, settings: FitSettings
) -> tuple[SeasonalConfig, Seasonal, int]:
    grid, rng = Grid.of(history, until), np.random.default_rng(settings.seed)
    tape, cycles = tape_of(grid, history), settings.cycles
    if cycles is None:
        cycles = find_periods(grid.values, history.calendar.cycles())
    periods, (_, places, columns) = tuple(cycles.values()), tape.y.shape
    config = SeasonalConfig(
        x_size=grid.x.shape[1],
        y_size=columns,
        inputs=tape.inputs.shape[2],
        places=places,
        interpolates=bool(history.columns.x) and history.columns.has_coordinates,
        window=window_length(periods),
    )
    with seeded_initializers(settings.seed):
        model = Seasonal(config)
    readout = model.decoder.readout
    readout.reader.adapt(tape, periods, np.diff(grid.bounds).max())
    readout.adapt(grid.x, grid.by_series(tape.y))
    readout.network.trunk.load_pretrained()
    if (readings := np.isfinite(grid.y).sum()) < _FEWEST_READINGS:
        return config, model, 0

    shape = min(_MOST_ORIGINS, 3 * readings), _LEADS
    horizon = max(settings.horizon or _USUAL_HORIZON, _LEAST_HORIZON)
    queries = draw_queries(tape, grid.bounds, grid.ticks, grid.y.shape[2], shape, horizon, rng)
    length = useful_length(config.window, grid.bounds)
    data = read_labelled(readout.reader, tape, grid.bounds, queries, length)
    updates, held_out = fine_tune(readout.network, data, settings.steps, rng)
    if held_out:
        readout.network.anchoring.assign(best_anchoring(held_out))
        readout.network.widening.assign(best_widening(held_out))
        readout.field_schedule.assign(best_field_schedule(held_out, tape.y, grid))
    return config, model, updates
