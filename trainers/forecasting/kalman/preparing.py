"""What the Kalman model takes from a history: periods, offsets and float32 steps."""

import numpy as np

from data_pipelines.tables.history import History
from trainers.forecasting.kalman.steps import Steps

_HARMONICS = {"day": 4, "week": 3, "year": 2}
_OWN_HARMONICS = {"weekdays": {"week": 2, "year": 2}, "months": {"year": 4}}
_GIVEN_HARMONICS, _FEWEST_CYCLES = 3, 3
# Values this many standard deviations from 0 would lose their differences in float32.
_FAR = 1e3


def notes(history: History, until: float) -> dict[str, list[float]]:
    """What is subtracted from x and y."""
    span = history.arrays.ticks <= until
    x, y = history.places.coordinates[history.arrays.place[span]], history.arrays.y[span]
    return {"x_offset": _offsets(x), "y_offset": _offsets(y)}


def offset(history: History, of: str) -> np.ndarray:
    return np.array(history.notes.get(f"{of}_offset", [0.0]))


def steps_of(history: History, kept: np.ndarray | slice = slice(None)) -> Steps:
    place, series, ticks, y = (part[kept] for part in history.arrays)
    x = (history.places.coordinates - offset(history, "x")).astype(np.float32)
    return Steps(series, ticks, x[place], y - offset(history, "y"))


def periods(history: History, until: float, given: dict[str, float] | None) -> list[float]:
    """In ticks, the cycles and harmonics that come round often enough in the training span."""
    if given is not None:
        waves = {length / n for length in given.values() for n in range(1, _GIVEN_HARMONICS + 1)}
        return sorted((wave for wave in waves if wave >= 2), reverse=True)
    harmonics = _OWN_HARMONICS.get(history.calendar.unit, _HARMONICS)
    return [
        length / harmonic
        for name, length in history.calendar.cycles().items()
        for harmonic in range(1, harmonics[name] + 1)
        if 2 * harmonic <= length <= until / _FEWEST_CYCLES
    ]


def _offsets(values: np.ndarray) -> list[float]:
    centre, spread = np.nanmedian(values, 0), np.nanstd(values, 0)
    return np.where((abs(centre) > _FAR * spread) & (spread > 0), centre, 0.0).tolist()
