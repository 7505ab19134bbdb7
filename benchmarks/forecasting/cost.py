"""What a forecaster costs as its table grows longer or wider, on generated tables.

python -m benchmarks.forecasting.cost PLACES STEPS   # one fit, in a process of its own
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import measure
from benchmarks.forecasting import rolling
from benchmarks.scaling import Rows

_COLUMNS = {"time": "time", "x": ["east", "north"], "y": "y"}
_HORIZON, _LAPS = 24, 21


def generated(places: int, steps: int) -> pd.DataFrame:
    """Hourly rows, by time and then place. Each has its own level and daily wave, and noise 1."""
    rng, hour = np.random.default_rng(0), np.arange(steps)[:, None]
    east, north, level, height, phase = rng.random((5, places))
    y = 50 + 50 * level + (5 + 15 * height) * np.sin(2 * np.pi * (hour / 24 + phase))
    columns = {
        "time": pd.date_range("2020-01-01", periods=steps, freq="h").repeat(places),
        "east": np.tile(100 * east, steps),
        "north": np.tile(100 * north, steps),
        "y": rng.normal(y).ravel(),
    }
    return pd.DataFrame(columns, copy=False)


def long_history(_: Path, places: int = 20, steps: int = 2000) -> Rows:
    """One model, first with `steps` of history and then with ten times as many. Medians."""
    table = generated(places, 10 * steps + 2 * _LAPS)
    model = rolling.fit(table[: steps * places], **_COLUMNS)
    for length in (steps, 10 * steps):
        model.update(table[: length * places])
        ends = places * (length + 1 + np.arange(2 * _LAPS))
        laps = [
            (_cpu_ms(model.update, table[end - places : end]), _cpu_ms(model.forecast, _HORIZON))
            for end in ends[:_LAPS]
        ]
        whole = [_cpu_ms(model.update, table[:end]) for end in ends[_LAPS:]]
        yield [f"{length:,} x {places}", *np.median(laps, 0), np.median(whole)]


def _cpu_ms(call: Callable[[Any], Any], argument: Any) -> float:
    start = time.process_time()
    call(argument)
    return 1000 * (time.process_time() - start)


def many_places(_: Path, places: int = 500, steps: int = 2000) -> Rows:
    """The peak includes the caller's own data frame."""
    for count in (places, 10 * places):
        whole = measure.whole(__name__, str(count), str(steps))
        yield [f"{steps:,} x {count:,}", *whole.figures.values(), whole.peak_gib]


def fit_once(places: int, steps: int) -> dict[str, float]:
    """The error shows whether speed was bought with accuracy: 1 is the least possible."""
    table, start = generated(places, steps + _HORIZON), time.perf_counter()
    model = rolling.fit(table[: steps * places], **_COLUMNS)
    future, fitted = table[steps * places :], time.perf_counter()
    mean = model.predict(future.drop(columns="y"))["mean"].to_numpy()
    return {
        "fit_seconds": fitted - start,
        "forecast_seconds": time.perf_counter() - fitted,
        "rmse": float(np.sqrt(np.mean((mean - future["y"].to_numpy()) ** 2))),
    }


_UPDATES = ["Update by a step, CPU ms", "Forecast, CPU ms", "Update with the whole table, CPU ms"]
CASES: dict[Callable[..., Rows], list[str]] = {
    long_history: ["Steps x places", *_UPDATES],
    many_places: ["Steps x places", "Fit, s", "First forecast, s", "RMSE", "Peak GiB"],
}

if __name__ == "__main__":
    print(json.dumps(fit_once(*map(int, sys.argv[1:]))))
