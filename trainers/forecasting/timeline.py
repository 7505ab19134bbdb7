"""Looks readings up by place and time, on tables that need not lie on a grid."""

import numpy as np

from data_pipelines.tables.history import History


class Timeline:
    """The `rows` of a history's arrays in order of place and time: all, or those with a `column`.

    A reading's step is the whole tick nearest to it.
    """

    def __init__(self, history: History, column: int | None = None) -> None:
        place, _, ticks, y = history.arrays
        rows = np.arange(len(y)) if column is None else np.flatnonzero(~np.isnan(y[:, column]))
        self.rows = rows[np.argsort(place[rows], kind="stable")]
        # Complex numbers sort by their real part first.
        self._keys = place[self.rows] + 1j * ticks[self.rows]

    def until(self, place: np.ndarray, ticks: np.ndarray | float) -> np.ndarray:
        """The index in `rows` of each place's last reading at or before its tick, or -1."""
        index = np.searchsorted(self._keys, place + 1j * ticks, "right") - 1
        return np.where(self._keys[index].real == place, index, -1)

    def at(self, place: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The row of each place's last reading in its step, or -1."""
        index = self.until(place, steps + 0.25)
        return np.where(
            (index >= 0) & (self._keys[index].imag >= steps - 0.5), self.rows[index], -1
        )


def step_end(history: History) -> float:
    """How far after its whole tick a step's last reading may lie."""
    return 0.25 if (history.arrays.ticks % 1).any() else 0.0
