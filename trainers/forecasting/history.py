"""All the readings so far, and how the first table was understood. A run folder keeps both."""

import dataclasses
import functools
import io
import zipfile
from typing import Self

import numpy as np
import pandas as pd

from data_pipelines.tables.calendars import Calendar
from data_pipelines.tables.layout import Layout
from data_pipelines.tables.places import Axis
from data_pipelines.tables.readings import Columns, tidy
from snp_tf.saving.runs import TABLE_FILE
from snp_tf.support.errors import UserError
from snp_tf.support.files import write_whole
from snp_tf.support.formats import Format
from snp_tf.support.storage import Location
from trainers.forecasting.steps import Steps

FORMAT = Format("snp-tf table", version=1)
_READINGS = "readings.npz"
FEWEST_TIMES, MOST_STEPS = 30, 10**6
_TRAINING_SHARE = 0.8
# float32 holds quarters of a tick up to here.
_LAST_TICK = 2**22


@dataclasses.dataclass(frozen=True)
class History:
    """Tidy `readings`, of which the model was trained on those up to the tick `trained_until`."""

    layout: Layout
    columns: Columns
    calendar: Calendar
    trained_until: float
    readings: pd.DataFrame

    @classmethod
    def of(cls, table: pd.DataFrame, layout: Layout) -> Self:
        readings, columns = tidy(table, layout)
        times = readings[columns.time].drop_duplicates().sort_values()
        if len(times) < FEWEST_TIMES:
            raise UserError(
                f"Column {columns.time!r} has {len(times)} different times with readings, and "
                f"training and a backtest need {FEWEST_TIMES}."
            )
        last = times.iloc[[int(_TRAINING_SHARE * len(times)) - 1]]
        span = readings[readings[columns.time] <= last.iloc[0]]
        for name in columns.y:
            if span[name].nunique() < 2:
                raise UserError(f"Column {name!r} has no two different readings to train on.")
        groups = (group_numbers(span, [*columns.series, *x]) for x in ([], columns.x))
        calendar = Calendar.like(span[columns.time], *groups)
        return cls(layout, columns.knowing(span), calendar, calendar.ticks(last)[0], readings)

    def __post_init__(self) -> None:
        if len(self.steps) > MOST_STEPS or abs(self.ticks).max() > _LAST_TICK:
            times = self.readings[self.columns.time]
            raise UserError(
                f"Column {times.name!r} runs from {times.min()} to {times.max()}. The limits are "
                f"{_LAST_TICK:,} of its usual steps, and {MOST_STEPS:,} steps with readings."
            )

    def updated(self, table: pd.DataFrame) -> Self:
        """With the readings of `table`, which overrule stored ones.

        A series that `table` has from start to end is replaced, so that rows can be removed.
        """
        new, columns = tidy(table, self.layout, self.columns)
        self.calendar.ticks(new[columns.time])
        both = pd.concat([self.readings, new], ignore_index=True)
        is_new, times = both.index >= len(self.readings), both[columns.time]
        series = group_numbers(both, list(columns.series))
        starts, ends = (
            times.where(is_new).groupby(series).transform(end)
            == times.groupby(series).transform(end)
            for end in ("min", "max")
        )
        merged = both[is_new | ~(starts & ends)].groupby(columns.keys).last().reset_index()
        return dataclasses.replace(self, readings=merged)

    def summary(self) -> str:
        """How the table was understood."""
        columns, times = self.columns, self.readings[self.columns.time]
        first, split, last = times.min(), times[self.ticks <= self.trained_until].max(), times.max()
        span = [str(time).removesuffix(" 00:00:00") for time in (first, last, split)]
        places = group_numbers(self.readings, columns.x).max() + 1
        return (
            f"{self.readings[list(columns.y)].count().sum():,} readings at {places:,} places in "
            f"{self.series.max() + 1:,} series, from {span[0]} to {span[1]}. One step is "
            f"{self.calendar.step_name()}. The training span ends at {span[2]}."
        )

    @functools.cached_property
    def ticks(self) -> np.ndarray:
        return self.calendar.ticks(self.readings[self.columns.time])

    @functools.cached_property
    def series(self) -> np.ndarray:
        return group_numbers(self.readings, list(self.columns.series))

    @functools.cached_property
    def steps(self) -> Steps:
        return self.steps_where(np.ones(len(self.readings), bool))

    def steps_where(self, kept: np.ndarray) -> Steps:
        x, y = self.columns.positions(self.readings), self.readings[list(self.columns.y)]
        return Steps(self.series[kept], self.ticks[kept], x[kept], y.to_numpy()[kept])

    def save(self, folder: Location) -> None:
        arrays = [_stored(column) for _, column in self.readings.items()]
        np.savez(file := io.BytesIO(), *arrays, allow_pickle=False)
        write_whole(folder / _READINGS, file.getvalue())
        parts = {
            name: dataclasses.asdict(getattr(self, name))
            for name in ("layout", "columns", "calendar")
        }
        FORMAT.write(folder / TABLE_FILE, parts | {"trained_until": self.trained_until})

    @classmethod
    def load(cls, folder: Location) -> Self:
        with FORMAT.reading(folder / TABLE_FILE) as content:
            stored, calendar = content["columns"], Calendar(**content["calendar"])
            axes = tuple(Axis(a["name"], a["kind"], tuple(a["labels"])) for a in stored["axes"])
            columns = Columns(
                stored["time"],
                tuple(stored["series"]),
                axes,
                tuple(stored["y"]),
                stored["wide"],
                stored["dates"],
            )
            layout, trained_until = Layout(**content["layout"]), float(content["trained_until"])
        file = io.BytesIO((folder / _READINGS).read_bytes())
        try:
            with np.load(file, allow_pickle=False) as arrays:
                readings = pd.DataFrame(
                    dict(zip([*columns.keys, *columns.y], arrays.values(), strict=True))
                )
        except (ValueError, EOFError, zipfile.BadZipFile) as error:
            raise UserError(
                f"{folder / _READINGS} is damaged. Restore it, or train again."
            ) from error
        if calendar.zoned:
            readings[columns.time] = readings[columns.time].dt.tz_localize("UTC")
        return cls(layout, columns, calendar, trained_until, readings)


def group_numbers(rows: pd.DataFrame, names: list[str]) -> np.ndarray:
    """[P]: the same number for rows that agree in those columns, in their sorted order."""
    return rows.groupby(names).ngroup().to_numpy() if names else np.zeros(len(rows), int)


def _stored(column: pd.Series) -> np.ndarray:
    if pd.api.types.is_datetime64_any_dtype(column):
        return column.dt.tz_localize(None).to_numpy()
    return column.to_numpy(float if pd.api.types.is_numeric_dtype(column) else str)
