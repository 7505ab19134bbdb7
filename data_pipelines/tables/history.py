"""All the readings and inputs so far, and how the first table was understood."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from data_pipelines.tables import cells, frames, jumps, zones
from data_pipelines.tables.calendars import Calendar
from data_pipelines.tables.changes import Changes, Edit, Readings
from data_pipelines.tables.chunks import Chunk, Chunks, keys_of
from data_pipelines.tables.columns import Columns
from data_pipelines.tables.inputs import is_holiday
from data_pipelines.tables.layout import Layout, folded
from data_pipelines.tables.places import Places
from data_pipelines.tables.readings import Known, Tidy, tidy
from data_pipelines.tables.summary import describe
from data_pipelines.tables.wanted import Wanted, coded_x, locate
from snp_tf.support.errors import UserError
from snp_tf.support.settings import describe_changes

FEWEST_TIMES = 12
# The calendar is found from so many of the latest readings.
_CALENDAR_SAMPLE = 2 * 10**6


@dataclasses.dataclass(frozen=True, eq=False)
class History:
    """It never changes: an update gives a new one, which shares the old one's arrays.

    Attributes:
        stored: y by instant and place id.
        stored_inputs: the inputs' codes by tick and place id, or in a wide table by series id.
        spans: [N, 2], the instants of each place's first and last reading, or NaN.
        remarks: sentences on what was left out of the first table. They are not saved.
        notes: whatever JSON a model wants kept with the table.
    """

    layout: Layout
    columns: Columns
    calendar: Calendar
    places: Places
    stored: Chunks
    stored_inputs: Chunks
    spans: np.ndarray
    remarks: tuple[str, ...] = ()
    notes: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, table: frames.Table, layout: Layout, allow_jump: bool = False) -> Self:
        layout = frames.completed(layout, table)
        new = tidy(frames.plain(table, layout), layout)
        columns, places, (keys, y) = new.columns, new.places, new.readings
        if len(times := new.readings.times()) < FEWEST_TIMES:
            raise UserError(
                f"Column {columns.time!r} has {len(times)} different times with readings, and "
                f"a model needs {FEWEST_TIMES}."
            )
        for name, column in zip(columns.y, y.T, strict=True):
            if not np.fmin.reduce(column) < np.fmax.reduce(column):
                raise UserError(f"Column {name!r} has no two different readings to train on.")
        sample = keys[-max(_CALENDAR_SAMPLE, 4 * len(places)) :]
        place = sample.imag.astype(np.int32)
        calendar = Calendar.like(
            times, sample.real, places.series[place], place, new.dated, new.zone
        )
        if not allow_jump:
            jumps.check_first(calendar, times)
        jumps.check_range(calendar, times[0], times[-1])
        if layout.holidays:
            if not new.dated:
                raise UserError(f"Holidays need dates, and {columns.time!r} holds numbers.")
            is_holiday(layout.holidays, calendar.times_at(times[:1]))
        return cls(
            layout,
            columns,
            calendar,
            places,
            Chunks(len(columns.y)).overruled(new.readings),
            Chunks(len(columns.inputs)).overruled(_by_tick(new.inputs, calendar)),
            spans_of(keys, len(places)),
            (*new.remarks, *calendar.remarks_on(times)),
        )

    def updated(
        self,
        table: frames.Table,
        replace: bool = False,
        remove: bool = False,
        allow_jump: bool = False,
    ) -> tuple[Self, Changes]:
        """With the values of `table`, which overrule stored ones. An empty cell changes nothing.

        With `replace`, every other reading is removed. With `remove`, the stored values that
        `table` has are removed, and one with only times and places removes their whole rows.
        """
        if replace and remove:
            raise UserError("Give replace or remove, not both.")
        new = self._read(frames.plain(table, self.layout), remove)
        first, last = self.first_and_last
        if not (remove or allow_jump):
            jumps.check_update(self.calendar, new.readings.times(), first, last)
        way = Edit.removing if remove else Edit.merging
        edit = (Edit.replacing if replace else way)(self.stored, new.readings)
        inputs = way(self.stored_inputs, _by_tick(new.inputs, self.calendar))
        if not replace and (doubt := np.isin(edit.keys[edit.changed.any(1)], new.doubtful)).any():
            [time] = self.calendar.times_at(edit.keys[edit.changed.any(1)][doubt][:1].real)
            raise UserError(
                f"The clocks showed {time:%Y-%m-%d %H:%M} twice, and another reading is stored for "
                "the first. Write the time with its offset, or give the rows of both."
            )
        columns, places = (self.columns, self.places) if remove else (new.columns, new.places)
        stored = edit.applied_to(self.stored)
        if edit.removed.any():
            if (empty := np.isnan(stored.whole.values).all(0)).any():
                raise UserError(
                    f"That would remove every reading of {columns.y[empty.argmax()]!r}."
                )
            spans = spans_of(stored.whole.keys, len(places))
        else:
            spans = spans_of(edit.keys, len(places), self.spans)
        history = dataclasses.replace(
            self,
            columns=columns,
            places=places,
            stored=stored,
            stored_inputs=inputs.applied_to(self.stored_inputs),
            spans=spans,
            remarks=(),
        )
        jumps.check_range(self.calendar, *history.first_and_last)
        added = Chunk(edit.keys, np.where(edit.added, edit.after, np.nan)).filled()
        changes = Changes(
            added=int(edit.added.sum()),
            changed=int(edit.changed.sum()),
            removed=int(edit.removed.sum()),
            inputs=int((inputs.added | inputs.changed | inputs.removed).sum()),
            new_places=len(places) - len(self.places),
            earliest_tick=float(self.calendar.ticks_at(edit.keys[:1].real).min(initial=np.inf)),
            earliest_input_tick=float(inputs.keys[:1].real.min(initial=np.inf)),
            readings=history._dense(added),
            remarks=(*new.remarks, *self.calendar.remarks_on(added.times())),
        )
        return history, changes

    def with_flags(self, given: Mapping[str, Any]) -> Self:
        """New rows may be spelled in another way, but their columns must mean the same."""
        spelling = {"date_format", "decimal", "average_duplicates", "timezone"}
        stored = vars(self.layout) | {"wide": self.columns.wide}
        before, now = (
            {name: folded(flags[name]) for name in stored if name in flags and name not in spelling}
            for flags in (stored, given)
        )
        if changes := describe_changes(before, now):
            raise UserError(f"The run folder's model has {changes}. Choose a new --workdir.")
        return dataclasses.replace(self, layout=Layout.pick(vars(self.layout) | dict(given)))

    def with_notes(self, **notes: Any) -> Self:
        return dataclasses.replace(self, notes={**self.notes, **notes})

    def summary(self) -> str:
        """How the table was understood, and what was left out of it."""
        return describe(self)

    @property
    def arrays(self) -> Readings:
        """Every reading, in order of series id, time and place id."""
        return self._arrays_and_instants[0]

    def arrays_since(self, tick: float) -> Readings:
        """The readings from about `tick` on, and none later missed, in order of time."""
        if tick <= self.calendar.ticks_at(np.array(self.first_and_last))[0]:
            return self._dense(self.stored.whole)
        [instant] = self.calendar.instants(self.calendar.times(np.floor([tick]) - 2))
        return self._dense(self.stored.since(instant))

    @functools.cached_property
    def readings(self) -> pd.DataFrame:
        """The rows of `arrays`, with the table's series, time, x and y columns."""
        arrays, instants = self._arrays_and_instants
        table = self.places.frame.iloc[arrays.place].reset_index(drop=True)
        table.insert(len(self.columns.series), self.columns.time, self.calendar.times_at(instants))
        return pd.concat([table, pd.DataFrame(arrays.y, columns=self.columns.y)], axis=1)

    def times_of(self, rows: np.ndarray) -> pd.Index:
        """The times of some `rows` of `arrays`."""
        return self.calendar.times_at(self._arrays_and_instants[1][rows])

    @property
    def has_readings(self) -> np.ndarray:
        """[N]: False for a place that has only inputs, or whose readings were all removed."""
        return ~np.isnan(self.spans[:, 0])

    @property
    def first_and_last(self) -> tuple[float, float]:
        """The instants of the first and the last reading."""
        return np.nanmin(self.spans), np.nanmax(self.spans)

    @property
    def last_times(self) -> pd.Index:
        """[S]: of each series' last reading."""
        return self.calendar.times_at(self._last_instants)

    @property
    def last_ticks(self) -> np.ndarray:
        return self.calendar.ticks_at(self._last_instants)

    @property
    def input_names(self) -> list[str]:
        """Of the K encoded inputs."""
        names = [name for source in self.columns.inputs for name in source.encoded_names]
        return [*names, *(["holiday"] if self.layout.holidays else [])]

    @property
    def known_ahead(self) -> np.ndarray:
        """[K]: False for an input that is only observed."""
        known = [source.known_ahead for source in self.columns.inputs for _ in range(source.width)]
        return np.array([*known, *([True] if self.layout.holidays else [])], bool)

    @functools.cached_property
    def inputs(self) -> np.ndarray:
        """[P, K], for the rows of `arrays`."""
        return self.inputs_at(self.arrays.place, self.arrays.ticks)

    def inputs_at(
        self,
        place: np.ndarray,
        ticks: np.ndarray,
        series: np.ndarray | None = None,
        overruling: np.ndarray | None = None,
    ) -> np.ndarray:
        """[..., K] float32, NaN where none is stored. The arguments broadcast to [...].

        A wide table's inputs belong to a series, so a new place (-1) has those of its `series`.
        Any codes [Q, I] that are `overruling` take the place of the stored ones.
        """
        shape = np.broadcast_shapes(np.shape(place), np.shape(ticks))
        if not (width := len(self.input_names)):
            return np.zeros((*shape, 0), np.float32)
        if self.columns.wide:
            own = -1 if series is None else series
            place = np.where(place >= 0, self.places.series[place], own)
        keys = keys_of(ticks, place).ravel()
        codes = self.stored_inputs.get(keys)
        if overruling is not None:
            codes = np.where(np.isnan(overruling), codes, overruling)
        parts = [s.encoded(own) for s, own in zip(self.columns.inputs, codes.T, strict=True)]
        if region := self.layout.holidays:
            which, distinct = cells.factorized(keys.real)
            parts.append(is_holiday(region, self.calendar.times(distinct))[which, None])
        return np.concatenate(parts, 1, dtype=np.float32).reshape(*shape, width)

    def locate(self, rows: pd.DataFrame, times: pd.Series | None = None) -> Wanted:
        """For rows of series, time and place. Inputs that the rows give overrule stored ones.

        `times` from the calendar take the place of the time column.
        """
        return locate(self, rows, times)

    def read_places(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table's x columns, as numbers or in the spelling that is stored."""
        places, codes = coded_x(self, table)
        return places.written(codes).set_axis(table.index)

    def coordinates_of(self, table: pd.DataFrame) -> np.ndarray:
        """[R, max(1, Dx)], for a table with the x columns."""
        places, codes = coded_x(self, table)
        return places.coordinates_of(codes)

    def _read(self, table: pd.DataFrame, remove: bool) -> Tidy:
        columns, layout = self.columns, self.layout
        if remove:
            layout = dataclasses.replace(layout, average_duplicates=True)
            if set(map(folded, table.columns)) - {""} <= set(map(folded, columns.key_columns)):
                table = table[~table.apply(cells.missing).all(axis=1)]
                names = self.places.frame[columns.x[0]].unique() if columns.wide else columns.y
                everything = dict.fromkeys(names, 0.0)
                table = pd.concat([table, pd.DataFrame(everything, table.index)], axis=1)
        new = tidy(table, layout, Known(columns, self.places, self.middle_year))
        self.calendar.check(new.dated, bool(new.zone))
        return new

    def _dense(self, chunk: Chunk) -> Readings:
        place = chunk.keys.imag.astype(np.int32)
        ticks = self.calendar.ticks_at(chunk.keys.real)
        return Readings(place, self.places.series[place], ticks, chunk.values)

    @functools.cached_property
    def _arrays_and_instants(self) -> tuple[Readings, np.ndarray]:
        arrays, instants = self._dense(self.stored.whole), self.stored.whole.keys.real
        if self.places.series_count == 1:
            return arrays, instants
        order = np.argsort(arrays.series, kind="stable")
        return Readings(*(part[order] for part in arrays)), instants[order]

    @property
    def _last_instants(self) -> np.ndarray:
        last = np.full(self.places.series_count, np.nan)
        np.fmax.at(last, self.places.series, self.spans[:, 1])
        return last

    @property
    def middle_year(self) -> int | None:
        """A new year of two digits is the one nearest to this."""
        if self.calendar.unit == "numbers":
            return None
        return int(zones.dates(np.mean([self.first_and_last], 1)).year[0])


def spans_of(keys: np.ndarray, count: int, earlier: np.ndarray | None = None) -> np.ndarray:
    """[count, 2]: the first and last instant of each place, among `keys` and `earlier` spans."""
    spans, place = np.full((2, count), np.nan), keys.imag.astype(np.int32)
    if earlier is not None:
        spans[:, : len(earlier)] = earlier.T
    np.fmin.at(spans[0], place, keys.real)
    np.fmax.at(spans[1], place, keys.real)
    return spans.T


def _by_tick(inputs: Chunk, calendar: Calendar) -> Chunk:
    """Of the inputs that share a tick and a place, the latest stay."""
    keys = keys_of(calendar.ticks_at(inputs.keys.real), inputs.keys.imag)
    return Chunk(keys, inputs.values).sorted()
