"""Asks the seasonal model's readout about a history, of which it reads only the windows."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from data_pipelines.tables.history import History
from snp_tf.models.seasonal.model import Seasonal
from snp_tf.models.seasonal.readout import MOST_LEADS, Targets
from snp_tf.models.seasonal.tape import Tape
from trainers.forecasting.engines import Requests
from trainers.forecasting.grid import Grid, whole
from trainers.forecasting.seasonal.examples import rows_at_once, useful_length

_TARGETS_AT_ONCE, _LONGEST_LEAD = 4096, 2**24
# A new place is predicted from about this many others.
_NEIGHBOURS = 16


def tape_of(grid: Grid, history: History) -> Tape:
    """Inputs that are only observed are read like further columns of y."""
    ahead = history.known_ahead
    y = grid.y if ahead.all() else np.concatenate([grid.y, grid.inputs[..., ~ahead]], -1)
    return Tape(y, grid.inputs[..., ahead])


class Projector:
    def __init__(self, model: Seasonal) -> None:
        self._readout, self._window = model.decoder.readout, model.dynamics.length

    def __call__(self, history: History, requests: Requests, levels: Sequence[float]) -> np.ndarray:
        columns = len(history.columns.y)
        result = np.zeros((len(requests.ticks), columns, 1 + len(levels)))
        if not len(result):
            return result
        grid, origin = self._grid_and_origins(history, requests)
        tick, slots = grid.ticks[origin], {tuple(x): index for index, x in enumerate(grid.x)}
        place = np.where(requests.place >= 0, grid.slot[requests.place], -1)
        # A place that is new to one series may be known from another.
        place[place < 0] = [slots.get(tuple(x), -1) for x in requests.coordinates[place < 0]]
        targets = Targets(
            first=np.int32(grid.bounds[requests.series]),
            origin=np.int32(origin),
            place=np.int32(place),
            x=np.float64(requests.coordinates),
            tick=np.float64(tick),
            lead=np.int32((whole(requests.ticks) - tick).clip(0, _LONGEST_LEAD)),
            inputs=np.float32(requests.inputs[:, history.known_ahead]),
        )
        tape = Tape(*map(tf.constant, tape_of(grid, history)))
        length = useful_length(self._window, grid.bounds)
        for chosen in _chunks(targets, max(1, rows_at_once(length) // tape.y.shape[2])):
            part = Targets(*(tf.constant(values[chosen]) for values in targets))
            distribution = self._readout.distribution(tape, part, tf.constant(length))
            result[chosen] = distribution.statistics(levels)[:, :columns]
        return result

    def _grid_and_origins(self, history: History, requests: Requests) -> tuple[Grid, np.ndarray]:
        """The steps that the requests' windows hold, and each request's last row [Q]."""
        latest = np.minimum(requests.issued, history.last_ticks[requests.series])
        since = latest.min() - 1.5 * self._window
        grid = Grid.of(history, since=since)
        origin = grid.last_rows(requests.series, requests.issued)
        # After a long gap, a window begins earlier than that.
        if (origin < 0).any() or grid.ticks[origin].min() - self._window < since:
            grid = Grid.of(history)
            origin = grid.last_rows(requests.series, requests.issued)
        # Only a reading that shares its step with a later one can leave a request without a row.
        return grid, np.where(origin < 0, grid.bounds[requests.series], origin)


def _chunks(targets: Targets, most_windows: int) -> Iterator[np.ndarray]:
    """Indices of targets that together need about `most_windows` windows."""
    order = np.lexsort([targets.place, targets.origin])
    origin, place = targets.origin[order], targets.place[order]
    new = np.r_[True, (np.diff(origin) != 0) | (np.diff(place) != 0)]
    windows = np.where(place < 0, _NEIGHBOURS / 8, new + 1 / MOST_LEADS)
    share = np.maximum(
        windows / most_windows, np.where(place < 0, _NEIGHBOURS, 1) / _TARGETS_AT_ONCE
    )
    starts = np.flatnonzero(np.diff(np.floor(share.cumsum()), prepend=-1))
    return (order[start:end] for start, end in itertools.pairwise([*starts, len(order)]))
