"""Turns cells into text and numbers. What could be read in two ways is refused."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from snp_tf.support.errors import UserError

_MISSING = {"", "-", "--", ".", "..", "#n/a", "n/a", "na", "nan", "nd", "none", "null", "\u2014"}
_MARKS = {"point": (",", "."), "comma": (".", ",")}
_SPACES = " '\u00a0\u2009\u202f\u2019"
_NUMBER = (
    r"[-+{minus}]?(?:(?:[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
    r"(?:[eE][-+]?\d+)?"
)
LARGEST = 1e30
_MINUS = "\u2212"
# So many cells are converted at once, which bounds the memory of the copies.
_BLOCK = 2**19


def is_typed(column: pd.Series) -> bool:
    """Whether it holds numbers or booleans already, and not their text."""
    return pd.api.types.is_numeric_dtype(column)


def by_distinct(column: pd.Series, convert: Callable[[pd.Series], pd.Series]) -> pd.Series:
    """Converts the text of each different cell once."""
    blocks = []
    for start in range(0, max(1, len(column)), _BLOCK):
        codes, distinct = pd.factorize(column.iloc[start : start + _BLOCK], use_na_sentinel=False)
        written = pd.Series(distinct).astype("str").fillna("").str.strip()
        if pd.api.types.is_float_dtype(column):
            written = written.str.removesuffix(".0")
        blocks.append(convert(written).take(codes))
    return pd.concat(blocks, ignore_index=True).set_axis(column.index).rename(column.name)


def factorized(values: pd.Series | np.ndarray, sort: bool = False) -> tuple[np.ndarray, Any]:
    """For values that repeat often. A hash table that starts small stays in the cache."""
    return pd.factorize(values, sort=sort, use_na_sentinel=False, size_hint=2**12)


def distinct_rows(columns: Sequence[pd.Series], count: int) -> tuple[np.ndarray, np.ndarray]:
    """Numbers the different rows: each row's number [count], and each number's first row."""
    codes = np.zeros(count, np.int64)
    for index, column in enumerate(columns):
        own, distinct = factorized(column)
        codes = factorized(codes * len(distinct) + own)[0] if index else own
    codes = codes.astype(np.int32)
    return codes, np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=np.int32(-1)))


def text(column: pd.Series) -> pd.Series:
    return by_distinct(column, lambda cells: cells)


def missing(column: pd.Series) -> pd.Series:
    if is_typed(column) or pd.api.types.is_datetime64_any_dtype(column):
        return column.isna()
    return by_distinct(column, lambda cells: cells.str.lower().isin(_MISSING))


def refuse(column: pd.Series, bad: pd.Series | np.ndarray, cause: str) -> NoReturn:
    """Names the first of the `bad` cells."""
    first = int(np.argmax(bad))
    place = f"Row {column.index[first]}, column {column.name!r}"
    raise UserError(f"{place}: {str(column.iloc[first])[:40]!r} {cause}")


def as_numbers(column: pd.Series, decimal: str) -> pd.Series:
    """NaN wherever a cell is no number."""
    if is_typed(column):
        return column.astype(float)
    group, mark = _MARKS[decimal or "point"]

    def convert(cells: pd.Series) -> pd.Series:
        cells = cells.where(_is_number(cells, decimal or "point"), "nan")
        cells = cells.str.replace(f"[{group}{_SPACES}]", "", regex=True)
        plain = cells.str.replace(mark, ".").str.replace(_MINUS, "-").str.removeprefix("+")
        return pd.Series(plain.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan))

    return by_distinct(column, convert)


def numbers(column: pd.Series, decimal: str) -> pd.Series:
    """NaN wherever a cell is missing."""
    values = as_numbers(column, decimal)
    if (bad := unreadable(column, values)).any():
        refuse(column, bad, "is not a number. Correct the cell, or leave it empty.")
    return values


def unreadable(column: pd.Series, values: pd.Series) -> np.ndarray:
    """Which cells are neither missing nor numbers, given what `as_numbers` made of them."""
    bad = ~(np.abs(values.to_numpy()) < LARGEST)
    if bad.any():
        bad[bad] = ~missing(column[bad]).to_numpy()
    return bad


def decimal_mark(columns: Sequence[pd.Series], given: str, separator: str, usual: str = "") -> str:
    """Point or comma, whichever makes more of the cells numbers, and in a tie the `usual` one.

    It is "" if no cell has a mark, and the other functions take that for a point.
    """
    if given:
        return given

    def vote(cells: pd.Series) -> pd.Series:
        point, comma = (_is_number(cells, mark) for mark in _MARKS)
        votes = [
            point & ~comma,
            comma & ~point,
            *(point & cells.str.contains(m) for m in ("[.]", ",")),
        ]
        return pd.Series(np.select(votes, [1, 2, 3, 4]).astype(np.int8))

    written = [column for column in columns if not is_typed(column)]
    votes = [by_distinct(column, vote) for column in written]
    points, commas, doubtful_points = (sum((v == n).sum() for v in votes) for n in (1, 2, 3))
    if points != commas:
        return "point" if points > commas else "comma"
    if usual:
        return usual
    for column, found in zip(written, votes, strict=True):
        # 1.234 is in doubt only in a file from a country that separates cells by semicolons.
        if (doubt := found >= (3 if separator == ";" else 4)).any():
            refuse(column, doubt, "can be read in two ways. Give --decimal=point or comma.")
    return "point" if points or doubtful_points else ""


def _is_number(cells: pd.Series, decimal: str) -> pd.Series:
    group, mark = _MARKS[decimal]
    return cells.str.fullmatch(_NUMBER.format(minus=_MINUS, group=group + _SPACES, mark=mark))
