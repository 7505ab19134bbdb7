"""Turns a long or wide table into sorted readings and inputs, each keyed by its time and place.

Typed columns are never turned into text, and each different time or place is read once.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from data_pipelines.tables import cells, duplicates
from data_pipelines.tables.axes import Axis, read_axes
from data_pipelines.tables.chunks import Chunk, keys_of
from data_pipelines.tables.columns import Columns, pick, present
from data_pipelines.tables.inputs import Input, read_inputs
from data_pipelines.tables.layout import Layout, folded
from data_pipelines.tables.names import loosely
from data_pipelines.tables.places import Places, Register
from data_pipelines.tables.times import read_times
from data_pipelines.tables.values import Values
from snp_tf.support.errors import UserError


class Known(NamedTuple):
    """What earlier tables have settled. Years of two digits lie near `year`."""

    columns: Columns
    places: Places
    year: int | None


class Tidy(NamedTuple):
    """A table's content. `columns` and `places` have any new labels and places.

    Attributes:
        readings: y by instant and place id.
        inputs: their codes by instant and place id, or in a wide table by series id.
        doubtful: the keys of readings whose local hour came twice, and which may mean either.
        remarks: sentences on what was left out or respelled.
    """

    columns: Columns
    places: Places
    readings: Chunk
    inputs: Chunk
    dated: bool
    zone: str
    doubtful: np.ndarray
    remarks: list[str]


class _Rows(NamedTuple):
    """The R rows that hold anything: their key cells, `y` [R, C] and the inputs' `codes` [R, I]."""

    keys: pd.DataFrame
    y: np.ndarray
    headers: pd.Index
    codes: np.ndarray
    sources: tuple[Input, ...]
    decimal: str


def tidy(table: pd.DataFrame, layout: Layout, known: Known | None = None) -> Tidy:
    """A later table is read as the `known` one was, and may lack some columns of y or inputs."""
    columns, remarks = known.columns if known else Columns.named(table, layout), list[str]()
    keys, y, headers, codes, sources, decimal = _read_rows(table, columns, layout, known, remarks)
    own = keys.iloc[:, len(columns.time_columns) :]
    which, first = cells.distinct_rows([column for _, column in own.items()], len(own))
    times = read_times(keys, columns, layout, decimal, known.year if known else None, which)
    distinct, is_read = own.iloc[first], ~np.isnan(y)
    if columns.wide:
        # Each header is a place of each series that has a reading under it.
        used = pd.DataFrame(is_read).groupby(which).any().to_numpy()
        series, header = np.nonzero(used)
        named = distinct.iloc[series].assign(**{columns.x[0]: headers[header]})
        places, ids = _read_places(named, columns, layout, decimal, known, remarks)
        grid = np.full(used.shape, -1, np.int32)
        grid[used] = ids
        rows = np.arange(len(y), dtype=np.int32).repeat(is_read.sum(1))
        place, y = grid[which][is_read], y[is_read][:, None]
        owner = places.find_series(read_axes(distinct, places.series_axes, decimal)[1])[which]
    else:
        places, ids = _read_places(distinct, columns, layout, decimal, known, remarks)
        owner, rows = ids[which], np.flatnonzero(is_read.any(1)).astype(np.int32)
        place = owner[rows]
        y = pd.DataFrame(y[rows], columns=headers, copy=False).reindex(columns=columns.y).to_numpy()

    average, has_inputs = layout.average_duplicates, ~np.isnan(codes).all(1)
    if orphans := (has_inputs & (owner < 0)).sum():
        remarks.append(f"Left out the inputs in {orphans:,} rows of series without readings.")
    has_inputs &= owner >= 0
    readings = duplicates.merged(
        times.instants[rows], place, y, columns.y, [average], lambda i: keys.index[rows[i]]
    )
    inputs = duplicates.merged(
        times.instants[has_inputs],
        owner[has_inputs],
        codes[has_inputs],
        [source.name for source in sources],
        [average and source.kind != "category" for source in sources],
        lambda i: keys.index[has_inputs][i],
    )
    if repeats := len(rows) - len(readings.keys):
        remarks.append(f"Merged {repeats:,} readings into others of the same time and place.")
    columns = dataclasses.replace(
        columns,
        series_axes=places.series_axes,
        axes=places.x_axes,
        inputs=sources,
        dates=columns.dates or times.spelling,
        decimal=columns.decimal or decimal,
    )
    doubt = times.doubtful[rows]
    doubtful = keys_of(times.instants[rows[doubt]], place[doubt])
    return Tidy(columns, places, readings, inputs, times.dated, times.zone, doubtful, remarks)


def _read_rows(
    table: pd.DataFrame, columns: Columns, layout: Layout, known: Known | None, remarks: list[str]
) -> _Rows:
    keys = pick(table, columns.key_columns)
    given = present(table, [source.name for source in columns.inputs])
    named = set(map(folded, [*keys.columns, *given.columns]))
    others = table.iloc[:, [folded(header) not in named for header in table.columns]]
    values = Values.of_places(others) if columns.wide else Values(present(others, columns.y))
    headers = values.table.columns
    if not len(headers) + given.shape[1]:
        pick(table, [] if columns.wide else columns.y)
        raise UserError("The table has no column of readings.")
    taken = {"", *map(folded, headers)}
    remarks += table.attrs.get("remarks", [])
    if unused := [str(header) for header in others.columns if folded(header) not in taken]:
        remarks.append(f"Left out the columns {_listed(unused)}.")

    numeric = [keys[a.name] for a in columns.axes if a.kind == "number" and not columns.wide]
    numeric += [column for _, column in given.items()]
    separator = table.attrs.get("separator", "")
    decimal = values.decimal_mark(numeric, layout.decimal, separator, columns.decimal)
    if decimal and decimal != (columns.decimal or "point"):
        remarks.append(f"Numbers have a decimal {decimal}.")
    y = values.numbers(decimal)
    before = [s if known else s.like(given[s.name], decimal) for s in columns.inputs]
    sources, codes = read_inputs(given, before, decimal)
    for old, new in zip(before, sources, strict=True):
        if rare := new.labels[len(old.labels) if known else new.width :]:
            remarks.append(
                f"In {new.name!r}, the {'new' if known else 'rare'} labels {_listed(rare)} are "
                "stored, and count as none of the other labels."
            )
    # Other rows are empty lines, footnotes and missing readings.
    if not (filled := ~(np.isnan(y).all(1) & np.isnan(codes).all(1))).all():
        remarks.append(f"Left out {(~filled).sum():,} rows without readings.")
        keys, y, codes = keys[filled], y[filled], codes[filled]
    if not len(y):
        raise UserError("The table has no readings.")
    return _Rows(keys, y, headers, codes, sources, decimal)


def _read_places(
    named: pd.DataFrame,
    columns: Columns,
    layout: Layout,
    decimal: str,
    known: Known | None,
    remarks: list[str],
) -> tuple[Places, np.ndarray]:
    """All the places, and the id of each row of `named`."""
    x_axes = columns.axes
    if not known:
        x_axes = tuple(Axis.like(named[x], decimal, layout.places, alone=True) for x in columns.x)
        # Beside other coordinates, long whole numbers are a map's metres.
        metres = tuple(Axis.like(named[x], decimal, layout.places, alone=False) for x in columns.x)
        if len(metres) > 1 and all(axis.kind == "number" for axis in metres):
            x_axes = metres
    axes, codes = read_axes(named, (*columns.series_axes, *x_axes), decimal)
    for axis, own in zip(axes, codes.T, strict=True):
        if axis.kind != "number":
            written, meant = cells.text(named[axis.name]).to_numpy(), np.asarray(axis.written(own))
            if (other := written != meant).any():
                first, count = other.argmax(), len(set(written[other]))
                more = f", and {count - 1:,} more likewise" if count > 1 else ""
                remarks.append(f"Took {written[first]!r} for {meant[first]!r}{more}.")
        if not known and axis.kind == "label":
            alike = pd.Series(axis.labels).groupby(list(map(loosely, axis.labels)))
            if len(twins := alike.size().loc[lambda sizes: sizes > 1]):
                first_twins = alike.get_group(twins.index[0]).tolist()
                remarks.append(
                    f"Names that look alike are kept apart, such as {_listed(first_twins)}."
                )
    register = known.places.register if known else Register(np.zeros((0, len(axes))))
    split, register = len(columns.series), register.including(codes)
    places = Places(axes[:split], axes[split:], register)
    # Nothing is new, so what has been worked out about the places still holds.
    if known and register is known.places.register:
        places = known.places
    return places, register.find(codes)


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 6:,} more" if len(names) > 6 else ""
    return ", ".join(repr(name[:30]) for name in names[:6]) + more
