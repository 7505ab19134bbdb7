"""A history's readings as dense arrays, with a row for each whole tick."""

import dataclasses
from typing import Self

import numpy as np

from data_pipelines.tables.chunks import keys_of
from data_pipelines.tables.history import History
from snp_tf.support.errors import UserError

# A grid may always hold the first of these numbers, and never more than the second.
_SMALL_GRID, _LARGEST_GRID = 10**7, 10**8
_MOST_CELLS_A_READING = 50
# Readings are scattered if a place has fewer than this, or fills less of its steps than this.
_FEWEST_READINGS, _LEAST_FILLED = 4, 0.1
# The mean resultant length of the times within their steps: 1 if even, and near 0 if random.
_LEAST_EVEN = 0.4


@dataclasses.dataclass(frozen=True)
class Grid:
    """The rows of all series, one series after another. Readings that share a cell are averaged.

    Attributes:
        y, inputs: [T, P, Dy] float64 and [T, P, K] float32, with NaN where there is no reading.
        latest: [T], the tick of each row's latest reading, or -inf.
        bounds: [S + 1], each series' first row, and the end.
        start: [S], the tick of each series' first row.
        x: [P, Dx], the distinct places. An update only ever appends to them.
        slot: [N], the index in `x` of each of the history's places.
        place_ids: [S, P], the inverse of `slot`, or -1.
    """

    y: np.ndarray
    inputs: np.ndarray
    latest: np.ndarray
    bounds: np.ndarray
    start: np.ndarray
    x: np.ndarray
    slot: np.ndarray
    place_ids: np.ndarray

    @classmethod
    def of(cls, history: History, until: float = np.inf, since: float = -np.inf) -> Self:
        """From the readings between those ticks, at a cost that does not depend on earlier ones."""
        readings = history.arrays_since(since)
        kept = slice(None) if (kept := readings.ticks <= until).all() else kept
        place, series, ticks, y = (part[kept] for part in readings)
        (x, slot), count = distinct_places(history), history.places.series_count
        steps, start, end = whole(ticks), np.full(count, 2**62), np.full(count, -(2**62))
        np.minimum.at(start, series, steps)
        np.maximum.at(end, series, steps)
        start, end = np.where(start <= end, [start, end], [[0], [-1]])
        bounds = np.r_[0, np.cumsum(end - start + 1)]
        shape = int(bounds[-1]), len(x)
        if _too_large(history, *shape, len(place)):
            raise UserError(
                f"{len(place):,} readings are scattered over {shape[0]:,} steps and {shape[1]:,} "
                "places, which is too large a grid. Check the times and the places."
            )
        row = steps + (bounds[:-1] - start)[series]
        latest, cell = np.full(shape[0], -np.inf), row * len(x) + slot[place]
        np.maximum.at(latest, row, ticks)
        place_ids = np.full((count, len(x)), -1)
        place_ids[history.places.series, slot] = np.arange(len(slot))
        y, inputs = (_means(part, cell, shape) for part in (y, history.inputs_at(place, ticks)))
        return cls(y, inputs, latest, bounds, start, x, slot, place_ids)

    @property
    def values(self) -> list[np.ndarray]:
        """Each series' part of `y`."""
        return np.split(self.y, self.bounds[1:-1])

    @property
    def series(self) -> np.ndarray:
        """[T]: of each row."""
        return np.repeat(np.arange(len(self.start)), np.diff(self.bounds))

    @property
    def ticks(self) -> np.ndarray:
        """[T]: of each row."""
        return np.arange(len(self.y)) + (self.start - self.bounds[:-1])[self.series]

    def by_series(self, rows: np.ndarray) -> list[np.ndarray]:
        """Splits `rows` [T, ...] among the series, and leaves out those that have none."""
        return [part for part in np.split(rows, self.bounds[1:-1]) if len(part)]

    def last_rows(self, series: np.ndarray, issued: np.ndarray) -> np.ndarray:
        """[Q]: each series' last row that has readings, and none after `issued`; or -1."""
        rows = np.r_[np.flatnonzero(self.latest > -np.inf), -1]
        owner = np.r_[self.series, -1][rows]
        keys = keys_of(owner[:-1], self.latest[rows[:-1]])
        found = np.searchsorted(keys, keys_of(series, issued), "right") - 1
        return np.where(owner[found] == series, rows[found], -1)


def suits_a_grid(history: History) -> bool:
    """Whether the readings return to the same places, at times that are about evenly spaced."""
    (place, series, ticks, _), (x, slot) = history.arrays, distinct_places(history)
    starts = np.flatnonzero(np.diff(series, prepend=-1))
    steps = (np.maximum.reduceat(ticks, starts) - ticks[starts] + 1).sum()
    if _too_large(history, int(steps), len(x), len(place)):
        return False
    # Only the seasonal model uses inputs.
    if history.input_names:
        return True
    counts = np.bincount(place, minlength=len(slot))
    spans = np.diff(history.calendar.ticks_at(history.spans.ravel()))[::2] + 1
    # A sensor may keep its own part of the step, as long as it keeps to it.
    phases = np.exp(2j * np.pi * (ticks % 1), dtype=np.complex64)
    evenness = np.hypot(*(np.bincount(place, part) for part in (phases.real, phases.imag))).sum()
    rarely_read = counts[counts < _FEWEST_READINGS].sum() > len(place) / 2
    return not (
        (rarely_read and history.columns.has_coordinates)
        or len(place) < _LEAST_FILLED * np.nansum(spans)
        or evenness < _LEAST_EVEN * len(place)
    )


def _too_large(history: History, steps: int, places: int, readings: int) -> bool:
    width = len(history.columns.y) + len(history.input_names)
    allowed = np.clip(_MOST_CELLS_A_READING * readings * width, _SMALL_GRID, _LARGEST_GRID)
    return steps * places * width > allowed


def whole(ticks: np.ndarray) -> np.ndarray:
    return np.floor(ticks + 0.5).astype(np.int64)


def distinct_places(history: History) -> tuple[np.ndarray, np.ndarray]:
    """The coordinates [P, Dx] in order of appearance, and the index of each place id's [N]."""
    coordinates = history.places.coordinates
    _, first, which = np.unique(coordinates, axis=0, return_index=True, return_inverse=True)
    return coordinates[np.sort(first)], np.argsort(np.argsort(first))[which]


def _means(values: np.ndarray, cell: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    means = np.empty((shape[0] * shape[1], values.shape[1]), values.dtype)
    for index, column in enumerate(values.T):
        known = ~np.isnan(column)
        counts = np.bincount(cell, known, len(means))
        sums = np.bincount(cell, np.where(known, column, 0), len(means))
        means[:, index] = sums / np.where(counts > 0, counts, np.nan)
    return means.reshape(*shape, values.shape[1])
