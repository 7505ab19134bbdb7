"""What the Kalman model takes from a history: a training span, periods, and float32 steps."""

import numpy as np

from data_pipelines.tables.history import History
from snp_tf.support.errors import UserError
from trainers.forecasting.steps import Steps

_TRAINING_SHARE = 0.8
_HARMONICS = {"day": 4, "week": 3, "year": 2}
_OWN_HARMONICS = {"weekdays": {"week": 2, "year": 2}, "months": {"year": 4}}
_FEWEST_CYCLES = 3
# Values this many standard deviations from 0 would lose their differences in float32.
_FAR = 1e3


def prepared(history: History) -> History:
    """With notes of the training span's last tick, and of what is subtracted from x and y."""
    ticks = np.unique(history.arrays.ticks)
    last = float(ticks[int(_TRAINING_SHARE * len(ticks)) - 1])
    span = history.arrays.ticks <= last
    x, y = history.places.coordinates[history.arrays.place[span]], history.arrays.y[span]
    for name, column in zip(history.columns.y, y.T, strict=True):
        if not np.fmin.reduce(column) < np.fmax.reduce(column):
            raise UserError(f"Column {name!r} has no two different readings to train on.")
    return history.with_notes(trained_until=last, x_offset=_offsets(x), y_offset=_offsets(y))


def in_training_span(history: History) -> np.ndarray:
    return history.arrays.ticks <= history.notes["trained_until"]


def offset(history: History, of: str) -> np.ndarray:
    return np.array(history.notes.get(f"{of}_offset", [0.0]))


def steps_of(history: History, kept: np.ndarray | slice = slice(None)) -> Steps:
    place, series, ticks, y = (part[kept] for part in history.arrays)
    x = (history.places.coordinates - offset(history, "x")).astype(np.float32)
    return Steps(series, ticks, x[place], y - offset(history, "y"))


def periods(history: History) -> list[float]:
    """In ticks, the cycles and harmonics that come round often enough in the training span."""
    harmonics = _OWN_HARMONICS.get(history.calendar.unit, _HARMONICS)
    return [
        length / harmonic
        for name, length in history.calendar.cycles().items()
        for harmonic in range(1, harmonics[name] + 1)
        if 2 * harmonic <= length <= history.notes["trained_until"] / _FEWEST_CYCLES
    ]


def _offsets(values: np.ndarray) -> list[float]:
    centre, spread = np.nanmedian(values, 0), np.nanstd(values, 0)
    return np.where((abs(centre) > _FAR * spread) & (spread > 0), centre, 0.0).tolist()
