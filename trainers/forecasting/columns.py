"""The columns of results: the table's own, and the names of those that are added."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from data_pipelines.tables.history import History
from data_pipelines.tables.jumps import spelled
from trainers.forecasting.settings import LEVELS


def statistics(levels: Sequence[float]) -> list[str]:
    """Such as mean, q05, q50 and q97.5."""
    return ["mean", *(f"q{100 * level:09.6f}".rstrip("0").rstrip(".") for level in levels)]


def result_names(y: Sequence[str], levels: Sequence[float]) -> list[str]:
    """With several y, each name starts with its own, as in PM10_mean."""
    return [f"{name}_{part}" if len(y) > 1 else part for name in y for part in statistics(levels)]


STATISTICS = statistics(LEVELS)


def keys_of(history: History, place: np.ndarray, times: pd.Index) -> pd.DataFrame:
    """The table's own series, time and x columns."""
    keys = history.places.frame.iloc[place].reset_index(drop=True)
    keys.insert(len(history.columns.series), history.columns.time, times)
    return keys


def beside(keys: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    """A column of `results` whose name is taken gets an underscore after it."""

    def free(name: str) -> str:
        return free(f"{name}_") if name in keys else name

    return pd.concat([keys, results.rename(columns=free)], axis=1)


def place_name(history: History, row: pd.Series) -> str:
    """Such as "lake Tahoe, depth 5", from a row with the series and x columns."""
    keys = [*history.columns.series, *history.columns.x]
    return ", ".join(f"{key} {spelled(row[key])[:24]}" for key in keys)
