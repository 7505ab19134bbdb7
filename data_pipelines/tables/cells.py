"""Turns cells into numbers and times. What could be read in two ways is refused."""

import re
import warnings
from collections.abc import Callable, Sequence
from typing import NoReturn

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from snp_tf.support.errors import UserError

_MISSING = {"", "-", "--", ".", "..", "#n/a", "n/a", "na", "nan", "nd", "none", "null", "\u2014"}
_GROUP_MARKS = {"point": ",", "comma": "."}
_NUMBER = r"[-+]?(?:[1-9]\d{{0,2}}(?:[{0} ']\d{{3}})+|\d*)(?:[{1}]\d*)?(?:[eE][-+]?\d+)?"
# Spellings that pandas does not guess.
_SHORT_DATES = [
    *(mark.join(order) + clock
      for mark in "/.-"
      for order in (["%d", "%m", "%y"], ["%m", "%d", "%y"], ["%d", "%b", "%y"])
      for clock in ("", " %H:%M")),
    "%b-%y",
    "%m/%Y",
]  # fmt: skip


def by_distinct(column: pd.Series, convert: Callable[[pd.Series], pd.Series]) -> pd.Series:
    """Converts the text of each different cell once."""
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    text = pd.Series(np.asarray(distinct, object)).fillna("").astype(str).str.strip()
    return convert(text).take(codes).set_axis(column.index).rename(column.name)


def text(column: pd.Series) -> pd.Series:
    return by_distinct(column, lambda cells: cells)


def missing(column: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column):
        return column.isna()
    return by_distinct(column, lambda cells: cells.str.lower().isin(_MISSING))


def refuse(column: pd.Series, bad: pd.Series, cause: str) -> NoReturn:
    """Names the first of the `bad` cells."""
    first = int(np.argmax(bad))
    place = f"Row {column.index[first]}, column {column.name!r}"
    raise UserError(f"{place}: {str(column.iloc[first])[:40]!r} {cause}")


def as_numbers(column: pd.Series, decimal: str) -> pd.Series:
    """NaN wherever a cell is no number."""
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(float)
    group = _GROUP_MARKS[decimal]
    mark = ",.".replace(group, "")

    def convert(cells: pd.Series) -> pd.Series:
        cells = cells.str.replace("\u2212", "-").str.replace(r"\s", " ", regex=True)
        cells = cells.where(cells.str.fullmatch(_NUMBER.format(group, mark)), "")
        plain = cells.str.replace(f"[{group} ']", "", regex=True).str.replace(mark, ".")
        return pd.to_numeric(plain, errors="coerce").astype(float)

    return by_distinct(column, convert)


def numbers(column: pd.Series, decimal: str) -> pd.Series:
    """NaN wherever a cell is missing."""
    values = as_numbers(column, decimal)
    if (bad := ~(values.abs() < 1e30) & ~missing(column)).any():
        refuse(column, bad, "is not a number. Correct the cell, or leave it empty.")
    return values


def decimal_mark(columns: Sequence[pd.Series], given: str, separator: str) -> str:
    """Point or comma, whichever makes more of the cells numbers."""
    if given:
        if given not in _GROUP_MARKS:
            raise UserError(f"decimal must be point or comma, not {given!r}.")
        return given
    read = [[as_numbers(column, mark) for column in columns] for mark in _GROUP_MARKS]
    points, commas = (sum(values.count() for values in way) for way in read)
    if points != commas:
        return "point" if points > commas else "comma"
    for column, one, other in zip(columns, *read, strict=True):
        # 1.234 is in doubt only in a file from a country that separates cells by semicolons.
        doubt = ((one - other).abs() > 0) & ((separator == ";") | (one.abs() > other.abs()))
        if doubt.any():
            refuse(column, doubt, "can be read in two ways. Give --decimal=point or comma.")
    return "point"


def times(column: pd.Series, date_format: str, decimal: str, usual: str) -> tuple[pd.Series, str]:
    """Numbers or dates, in UTC if they have a zone, and their spelling: the `usual` if it fits."""
    if (empty := missing(column)).any():
        refuse(column, empty, "is no time, and the row has readings.")
    if pd.api.types.is_datetime64_any_dtype(column):
        return column.dt.tz_convert("UTC") if column.dt.tz else column, ""
    cells = text(column).drop_duplicates()
    counted = as_numbers(cells, decimal).notna().mean() > 0.5
    if usual and not date_format and _as_dates(cells, usual).notna().all():
        date_format = usual
    if date_format or not counted:
        formats = [date_format] if date_format else _likely_formats(cells)
    else:
        formats = ["%Y%m%d", "%Y%m"]
        formats = [f for f in formats if cells.str.fullmatch(rf"(19|20)\d{{{len(f)}}}").all()]
        if not formats or _as_dates(cells, formats[0]).isna().any():
            return numbers(column, decimal), ""
    read = {spelling: _as_dates(cells, spelling) for spelling in formats}
    best = max(read, key=lambda spelling: read[spelling].count())
    if read[best].isna().any():
        refuse(cells, read[best].isna(), "is not a date like the others. See --date_format.")
    for spelling, dates in read.items():
        if dates.notna().all() and (doubt := dates != read[best]).any():
            refuse(
                cells, doubt, f"can be read in two ways. Give --date_format={best} or {spelling}."
            )
    return by_distinct(column, lambda distinct: _as_dates(distinct, best)), best


def _likely_formats(cells: pd.Series) -> list[str]:
    if cells.str.match(r"\d{4}-\d\d").mean() > 0.5:
        return ["ISO8601"]
    if cells.str.fullmatch(r"\d{4}[- ]?[qQ][1-4]").mean() > 0.5:
        return ["quarters"]
    with warnings.catch_warnings(action="ignore"):
        guesses = [
            guess_datetime_format(cell, dayfirst=first and not re.match(r"\d{4}", cell))
            for cell in cells.iloc[:: max(1, len(cells) // 20)]
            for first in (False, True)
        ]
    return [*dict.fromkeys(filter(None, guesses)), *_SHORT_DATES]


def _as_dates(cells: pd.Series, spelling: str) -> pd.Series:
    """NaT wherever a cell is not so spelled."""
    if spelling == "quarters":
        spelling = "%Y-%m"
        cells = cells.str.replace(r"[- ]?[qQ](\d)", lambda q: f"-{3 * int(q[1]) - 2}", regex=True)
    zoned = bool(cells.str.contains(r":\d\d(?:\.\d+)? ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)$").any())
    try:
        return pd.to_datetime(cells, format=spelling, errors="coerce", utc=zoned)
    except (ValueError, re.error) as error:
        raise UserError(f"Cannot read dates as {spelling}: {error}") from error
