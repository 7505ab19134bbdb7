"""Turns a long or wide table into tidy readings: one row for each series, time and place."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from data_pipelines.tables import cells
from data_pipelines.tables.layout import Layout, folded
from data_pipelines.tables.places import Axis
from snp_tf.support.errors import UserError

MOST_READINGS = 10**7
MOST_COLUMNS = 8


@dataclasses.dataclass(frozen=True)
class Columns:
    """The columns of tidy readings. A `wide` table's headers are the places of its one axis.

    `dates` is how the first table spelled them, which settles the doubts of a few new rows.
    """

    time: str
    series: tuple[str, ...]
    axes: tuple[Axis, ...]
    y: tuple[str, ...]
    wide: bool
    dates: str = ""

    @property
    def x(self) -> list[str]:
        return [axis.name for axis in self.axes]

    @property
    def keys(self) -> list[str]:
        return [*self.series, self.time, *self.x]

    def knowing(self, readings: pd.DataFrame) -> "Columns":
        axes = tuple(axis.knowing(readings[axis.name].drop_duplicates()) for axis in self.axes)
        return dataclasses.replace(self, axes=axes)

    def positions(self, readings: pd.DataFrame) -> np.ndarray:
        """[P, Dx] float32. A table without x has one place."""
        columns = [axis.positions(readings[axis.name]) for axis in self.knowing(readings).axes]
        return np.stack(columns or [np.zeros(len(readings))], 1).astype(np.float32)


def tidy(
    table: pd.DataFrame, layout: Layout, known: Columns | None = None
) -> tuple[pd.DataFrame, Columns]:
    """The readings in the order of their keys. A further table is read as the `known` one was."""
    separator, table = table.attrs.get("separator", ""), _with_named_index(table)
    columns = known or _find_columns(table, layout)
    named = [*columns.series, columns.time, *([] if columns.wide else [*columns.x, *columns.y])]
    picked = pick(table, named)
    values = _unnamed(table, named) if columns.wide else picked[list(columns.y)]
    if values.size > MOST_READINGS:
        raise UserError(f"The table has {values.size:,} readings. The limit is {MOST_READINGS:,}.")
    # Rows without readings are empty lines and footnotes.
    filled = ~pd.concat([cells.missing(c) for _, c in values.items()], axis=1).all(axis=1)
    picked, values = picked[filled.to_numpy()], values[filled.to_numpy()]
    if values.empty:
        raise UserError("The table has no readings.")
    numeric = [c for frame in (values, picked.filter(columns.x)) for _, c in frame.items()]
    decimal = cells.decimal_mark(numeric, layout.decimal, separator)
    readings = pd.DataFrame({name: cells.text(picked[name]).array for name in columns.series})
    times, dates = cells.times(picked[columns.time], layout.date_format, decimal, columns.dates)
    readings[columns.time] = times.array
    readings.index = picked.index
    y = np.stack([cells.numbers(column, decimal) for _, column in values.items()], 1)
    places = picked
    if columns.wide:
        rows, which = np.nonzero(~np.isnan(y))
        readings, y = readings.iloc[rows], y[rows, which, None]
        places = pd.DataFrame({columns.x[0]: values.columns[which]}, readings.index)
    if not known:
        axes = tuple(Axis.like(places[name], decimal) for name in columns.x)
        columns = dataclasses.replace(columns, axes=axes, dates=dates)
    readings = readings.assign(
        **{axis.name: axis.tidy(places[axis.name], decimal).array for axis in columns.axes},
        **dict(zip(columns.y, y.T, strict=True)),
    )
    return _merged(readings, columns, layout.average_duplicates), columns


def pick(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """The columns of those names, whatever their letter case."""
    headers = [folded(header) for header in table.columns]
    for name in names:
        if (count := headers.count(folded(name))) != 1:
            listed = ", ".join(map(str, table.columns[:12]))[:150]
            raise UserError(f"The table has {count or 'no'} columns called {name!r}: {listed}.")
    return table.iloc[:, [headers.index(folded(n)) for n in names]].set_axis(list(names), axis=1)


def _with_named_index(table: pd.DataFrame) -> pd.DataFrame:
    new = [name for name in table.index.names if name is not None and name not in table.columns]
    return table.reset_index(new) if new else table


def _find_columns(table: pd.DataFrame, layout: Layout) -> Columns:
    headers = set(map(folded, table.columns))

    def split(names: str) -> tuple[str, ...]:
        parts = [names] if folded(names) in headers else names.split(",")
        return tuple(filter(None, map(str.strip, parts)))

    x, y, series = map(split, (layout.x, layout.y, layout.series))
    wide = not headers & set(map(folded, x + y)) and len(x) < 2 and len(y) < 2
    if wide:
        x, y = x or ("x",), y or ("value",)
    if not y:
        raise UserError("--y is required: it names the columns to forecast.")
    if max(len(x), len(y)) > MOST_COLUMNS:
        raise UserError(f"x and y may each have {MOST_COLUMNS} columns at most.")
    names = list(map(folded, [layout.time, *x, *y, *series]))
    if len(set(names)) < len(names):
        raise UserError("time, x, y and series must be different columns.")
    return Columns(layout.time, series, tuple(Axis(name, "number") for name in x), y, wide)


def _unnamed(table: pd.DataFrame, named: Sequence[str]) -> pd.DataFrame:
    """A wide table's other columns. One without a header numbers the rows, and one in which
    no cell starts like a number holds remarks."""
    left_out = {"", "unnamed: 0", *map(folded, named)}
    wanted = [
        folded(header) not in left_out and cells.text(column).str.match(r"\W?\.?\d").any()
        for header, column in table.items()
    ]
    others = table.loc[:, wanted]
    if not others.shape[1]:
        raise UserError("The table has no column of readings.")
    return others.rename(columns=lambda header: str(header).strip())


def _merged(readings: pd.DataFrame, columns: Columns, average: bool) -> pd.DataFrame:
    """A repeated reading counts once, and two that disagree are refused unless to be averaged."""
    keys, y = columns.keys, list(columns.y)
    groups = readings.groupby(keys, sort=True)[y]
    if not average and readings.duplicated(keys).any():
        clash = groups.transform("min") < groups.transform("max")
        if clash.any(axis=None):
            row, column = np.argwhere(clash.to_numpy())[0]
            group = groups.ngroup().to_numpy()
            rivals = readings[y[column]][group == group[row]].dropna().drop_duplicates()
            raise UserError(
                f"Rows {rivals.index[0]} and {rivals.index[1]} give different {y[column]!r} for "
                "one time and place. Check --x, --y and --series, or give --average_duplicates."
            )
    return (groups.mean() if average else groups.first()).reset_index()
