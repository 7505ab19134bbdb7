"""Finds the columns that a layout names, and remembers how the first table wrote them."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import pandas as pd

from data_pipelines.tables.axes import Axis
from data_pipelines.tables.inputs import Input
from data_pipelines.tables.layout import Layout, folded
from snp_tf.support.errors import UserError

MOST_COLUMNS = 8
MOST_INPUTS = 64


@dataclasses.dataclass(frozen=True)
class Columns:
    """How the first table was understood. A `wide` table's headers are the places of its one axis.

    `dates` and `decimal` are its spellings, which settle the doubts of a few new rows.
    """

    time: str
    series_axes: tuple[Axis, ...]
    axes: tuple[Axis, ...]
    y: tuple[str, ...]
    wide: bool
    inputs: tuple[Input, ...] = ()
    time_parts: tuple[str, ...] = ()
    dates: str = ""
    decimal: str = ""

    @classmethod
    def named(cls, table: pd.DataFrame, layout: Layout) -> Self:
        """Only the names are final: what each column holds is found when it is read."""
        headers = set(map(folded, table.columns))

        def split(names: str) -> tuple[str, ...]:
            parts = [names] if folded(names) in headers else names.split(",")
            return tuple(filter(None, map(str.strip, parts)))

        time, x, y, series, known, observed = map(
            split, (layout.time, layout.x, layout.y, layout.series, layout.known, layout.observed)
        )
        if not time:
            raise UserError("time is required: it names the column of dates or step numbers.")
        others = headers - set(map(folded, ("", *time, *series, *known, *observed)))
        if wide := layout.wide or _is_wide(x, y, headers, others):
            x, y = x or ("x",), y or ("value",)
            if max(len(x), len(y)) > 1:
                raise UserError("A wide table has one x and one y.")
        if not y:
            raise UserError("--y is required: it names the columns to forecast.")
        if max(len(x), len(y)) > MOST_COLUMNS:
            raise UserError(f"x and y may each have {MOST_COLUMNS} columns at most.")
        if len(known + observed) > MOST_INPUTS:
            raise UserError(f"There may be {MOST_INPUTS} columns of inputs at most.")
        names = list(map(folded, [*time, *x, *y, *series, *known, *observed]))
        if len(set(names)) < len(names):
            raise UserError("time, x, y, series, known and observed must be different columns.")
        if not wide:
            pick(table, [*x, *y], " If each column is a place, give --wide.")
        pick(table, [*known, *observed])
        return cls(
            ",".join(time),
            tuple(Axis(name, "label") for name in series),
            tuple(Axis(name, "number") for name in x),
            y,
            wide,
            tuple(Input(name, name in known) for name in known + observed),
            time if len(time) > 1 else (),
        )

    @property
    def series(self) -> list[str]:
        return [axis.name for axis in self.series_axes]

    @property
    def x(self) -> list[str]:
        return [axis.name for axis in self.axes]

    @property
    def keys(self) -> list[str]:
        return [*self.series, self.time, *self.x]

    @property
    def time_columns(self) -> list[str]:
        return list(self.time_parts or [self.time])

    @property
    def key_columns(self) -> list[str]:
        """Those that every table must have."""
        return [*self.time_columns, *self.series, *([] if self.wide else self.x)]

    @property
    def has_coordinates(self) -> bool:
        """Whether the distance between two places means anything."""
        return bool(self.axes) and all(axis.kind != "label" for axis in self.axes)


def _is_wide(x: Sequence[str], y: Sequence[str], headers: set[str], others: set[str]) -> bool:
    """Without y, it is. With y, only if x and y both name results, and most headers are numbers."""
    if headers & set(map(folded, [*x, *y])):
        return False
    numbered = [header for header in others if any(map(str.isdigit, header))]
    return not y or (len(x) == len(y) == 1 and 2 * len(numbered) > len(others))


def pick(table: pd.DataFrame, names: Sequence[str], advice: str = "") -> pd.DataFrame:
    """The columns of those names, whatever their letter case."""
    headers = [folded(header) for header in table.columns]
    for name in names:
        if (count := headers.count(folded(name))) != 1:
            listed = ", ".join(map(str, table.columns[:12]))[:120]
            cause = f"The table has {count or 'no'} columns called {name!r}: {listed}."
            raise UserError(cause if count else cause + advice)
    return table.iloc[:, [headers.index(folded(n)) for n in names]].set_axis(list(names), axis=1)


def present(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Those of the named columns that the table has."""
    headers = set(map(folded, table.columns))
    return pick(table, [name for name in names if folded(name) in headers])
