"""Three simple forecasts with Gaussian intervals, which a model has to beat."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from data_pipelines.tables.history import History
from trainers.forecasting.grid import whole
from trainers.forecasting.timeline import Timeline, step_end

RIVALS = {
    "persistence": "persistence",
    "seasonal_naive": "seasonal naive",
    "place_mean": "the mean of each place",
}
# The readings before the test span that set the intervals: in all, and of one place.
_MOST_ERRORS, _FEWEST_OF_A_PLACE, _MOST_OF_A_PLACE = 240_000, 50, 2000
_MOST_NEIGHBOURS, _CYCLES_TRIED = 1000, 4


class Guesses(NamedTuple):
    """Each rival's `centre` and `stddev` [Q], by name.

    `scale` [Q] is the place's mean absolute error of seasonal naive at lead 1, as in MASE. Without
    a cycle, `period` is 1 and seasonal naive is persistence.
    """

    centre: dict[str, np.ndarray]
    stddev: dict[str, np.ndarray]
    scale: np.ndarray
    period: float


class Rivals:
    """For one `column` of y. Their period and their intervals use only readings up to `until`."""

    def __init__(self, history: History, column: int, until: float) -> None:
        self._history, self._until, self._step_end = history, until, step_end(history)
        self._line, self._y = Timeline(history, column), history.arrays.y[:, column]
        self._place, series, self._ticks = history.arrays[:3]
        self._known = np.flatnonzero(~np.isnan(self._y))
        self._keys = series[self._known] + 1j * self._ticks[self._known]
        self._before = self._known[self._ticks[self._known] <= until]
        groups = pd.Series(self._y[self._line.rows]).groupby(self._place[self._line.rows])
        self._means = (groups.cumsum() / (groups.cumcount() + 1)).to_numpy()
        earlier = self._y[self._before if len(self._before) else self._known]
        self._overall, self._spread = earlier.mean(), earlier.std() or 1.0

    def guess(self, rows: np.ndarray, leads: np.ndarray, periods: Sequence[float]) -> Guesses:
        """For the readings in `rows` [Q], each from so many `leads` [Q] steps before it."""
        place, past = self._place[rows], self._latest_before(np.unique(self._place[rows]))
        distinct, which = np.unique(leads, return_inverse=True)
        errors = [self._errors(past, lead, periods) for lead in distinct]
        first = errors[0] if distinct[0] == 1 else self._errors(past, 1, periods)

        def of_places(sizes: np.ndarray, otherwise: float) -> np.ndarray:
            """[N]: the mean of each place's `sizes`, or of all places' where that is 0."""
            known, count = ~np.isnan(sizes), len(self._history.places)
            own = self._place[past[known]]
            means = np.bincount(own, sizes[known], count) / np.bincount(own, None, count).clip(1)
            return np.where(means > 0, means, sizes[known].mean() if means.any() else otherwise)

        def badness(period: float) -> float:
            scale = of_places(abs(first["persistence"]), self._spread)[self._place[past]]
            made = (np.where(np.isnan(e[period]), e["persistence"], e[period]) for e in errors)
            return sum(np.nansum(abs(error) / scale) for error in made)

        period = min(periods, key=badness, default=1.0)
        keys: dict = {rival: rival for rival in RIVALS}
        keys["seasonal_naive"] = period if periods else "persistence"
        centres, stddev = self._centres(rows, leads, [period])[0], {}
        np.copyto(centres[period], centres["persistence"], where=np.isnan(centres[period]))
        for rival, key in keys.items():
            variances = np.array([of_places(lead[key] ** 2, self._spread**2) for lead in errors])
            stddev[rival] = np.sqrt(variances[which, place])
        scale = of_places(abs(first[keys["seasonal_naive"]]), self._spread)[place]
        return Guesses({rival: centres[key] for rival, key in keys.items()}, stddev, scale, period)

    def _latest_before(self, places: np.ndarray) -> np.ndarray:
        """Rows before the test span: these places' last, and the last of any, for new places."""
        count = np.clip(_MOST_ERRORS // len(places), _FEWEST_OF_A_PLACE, _MOST_OF_A_PLACE)
        index = self._line.until(places, self._until)[:, None] - np.arange(count)
        rows = self._line.rows[index.clip(0)]
        own = rows[(index >= 0) & (self._place[rows] == places[:, None])]
        return np.union1d(own, self._before[-_MOST_OF_A_PLACE:])

    def _errors(self, rows: np.ndarray, lead: int, periods: Sequence[float]) -> dict:
        """As `_centres`. A place's first readings say little of its later errors, so are NaN."""
        centres, seen = self._centres(rows, lead, periods)
        truth = np.where(seen | ~seen.any(), self._y[rows], np.nan)
        return {key: truth - centre for key, centre in centres.items()}

    def _centres(
        self, rows: np.ndarray, leads: np.ndarray | int, periods: Sequence[float]
    ) -> tuple[dict, np.ndarray]:
        """Two rivals' by name and seasonal naive's by period, and whether the place had a reading.

        A place without one takes the nearest of the latest readings, and the mean of all. Seasonal
        naive is NaN if the last few cycles have no reading at the phase.
        """
        place, steps = self._place[rows], whole(self._ticks[rows])
        issued = steps - leads + self._step_end
        seen = (index := self._line.until(place, issued)) >= 0
        last = self._y[self._line.rows[index]]
        last[~seen] = self._nearest(place[~seen], issued[~seen])
        mean = np.where(seen, self._means[index], self._overall)
        centres: dict = {"persistence": last, "place_mean": mean}
        for period in periods:
            centres[period] = np.full(len(rows), np.nan)
            cycles, left = np.ceil(leads / period) + 0 * steps, np.arange(len(rows))
            for older in range(_CYCLES_TRIED):
                back = np.round((cycles[left] + older) * period)
                found = self._line.at(place[left], steps[left] - back)
                centres[period][left[found >= 0]] = self._y[found[found >= 0]]
                left = left[found < 0]
        return centres, seen

    def _nearest(self, place: np.ndarray, issued: np.ndarray) -> np.ndarray:
        places, values = self._history.places, np.full(len(place), self._overall)
        ends = np.searchsorted(self._keys, places.series[place] + 1j * issued, "right")
        begun = np.flatnonzero((ends > 0) & (self._keys[ends - 1].real == places.series[place]))
        for end, group in pd.Series(begun).groupby(ends[begun]):
            start = max(np.searchsorted(self._keys, self._keys[end - 1]), end - _MOST_NEIGHBOURS)
            others, x = self._known[start:end], places.coordinates
            distance = np.square(x[place[group], None] - x[self._place[others]]).sum(-1)
            values[group] = self._y[others[distance.argmin(1)]]
        return values
