"""Turns cells into dates, or into numbers that count time. What is ambiguous is refused."""

import datetime
import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from data_pipelines.tables import cells, zones
from snp_tf.support.errors import UserError

# Spellings that pandas does not guess.
_SHORT_DATES = [
    *(mark.join(order) + clock
      for mark in "/.-"
      for order in (["%d", "%m", "%y"], ["%m", "%d", "%y"], ["%d", "%b", "%y"])
      for clock in ("", " %H:%M", " %H:%M:%S", " %I:%M %p")),
    "%b-%y",
    "%b %y",
    "%m/%Y",
]  # fmt: skip
_OFFSET = r":\d\d(?:\.\d+)? ?(?:Z|UTC|(?P<sign>[-+])(?P<hours>\d\d)(?::?(?P<minutes>\d\d))?)$"
_EXCEL_EPOCH = pd.Timestamp("1899-12-30")
# A first table with years of two digits may end this many years from now.
_YEARS_AHEAD = 10


def read(
    column: pd.Series, date_format: str, decimal: str, usual: str, near_year: int | None
) -> tuple[pd.Series, str]:
    """Numbers or dates, and their spelling, which is the `usual` one if that fits.

    A year of two digits is the one nearest to `near_year`, if there is one.
    """
    if (empty := cells.missing(column)).any():
        cells.refuse(column, empty, "is no time, and the row has readings.")
    if pd.api.types.is_datetime64_any_dtype(column):
        return column, ""
    if (date_format or usual) == "excel" and cells.as_numbers(column, decimal).notna().all():
        seconds = (cells.numbers(column, decimal) * 86_400).round()
        return _EXCEL_EPOCH + pd.to_timedelta(seconds, "s"), "excel"
    written = cells.text(column)
    date_format, usual = ("" if given == "excel" else given for given in (date_format, usual))
    if usual and not date_format and _as_dates(written, usual).notna().all():
        date_format = usual
    if date_format:
        formats = [date_format]
    elif cells.as_numbers(column, decimal).notna().mean() <= 0.5:
        formats = _likely_formats(written)
    else:
        formats = ["%Y%m%d", "%Y%m"]
        formats = [f for f in formats if written.str.fullmatch(rf"(19|20)\d{{{len(f)}}}").all()]
        if not formats or _as_dates(written, formats[0]).isna().any():
            return cells.numbers(column, decimal), ""
    readings = {spelling: _as_dates(written, spelling) for spelling in formats}
    best = max(readings, key=lambda spelling: readings[spelling].count())
    if (dates := readings[best]).isna().any():
        cells.refuse(written, dates.isna(), "is not a date like the others. See --date_format.")
    for spelling, other in readings.items():
        if other.notna().all() and (doubt := other != dates).any():
            cause = f"can be read in two ways. Give --date_format={best} or {spelling}."
            cells.refuse(written, doubt, cause)
    if "%y" in best:
        dates = _in_one_century(dates, written, near_year)
    return (dates if dates.dt.tz is None else _in_written_zone(dates, written)), best


def _likely_formats(written: pd.Series) -> list[str]:
    if written.str.match(r"\d{4}-\d\d").mean() > 0.5:
        return ["ISO8601"]
    if written.str.fullmatch(r"\d{4}[- ]?[qQ][1-4]").mean() > 0.5:
        return ["quarters"]
    with warnings.catch_warnings(action="ignore"):
        guesses = [
            guess_datetime_format(cell, dayfirst=first and not re.match(r"\d{4}", cell))
            for cell in written.iloc[:: max(1, len(written) // 20)]
            for first in (False, True)
        ]
    with_year = [guess for guess in guesses if guess and "%y" in guess.lower()]
    return list(dict.fromkeys([*with_year, *_SHORT_DATES]))


def _as_dates(written: pd.Series, spelling: str) -> pd.Series:
    """NaT wherever a cell is not so spelled."""
    if spelling == "quarters":
        spelling = "%Y-%m"
        written = written.str.replace(
            r"[- ]?[qQ](\d)", lambda quarter: f"-{3 * int(quarter[1]) - 2}", regex=True
        )
    zoned = bool(written.str.match(".*" + _OFFSET).any())
    try:
        return pd.to_datetime(written, format=spelling, errors="coerce", utc=zoned)
    except (ValueError, re.error) as error:
        raise UserError(f"Cannot read dates as {spelling}: {error}") from error


def _in_one_century(dates: pd.Series, written: pd.Series, near_year: int | None) -> pd.Series:
    """Years of two digits, as the shortest run that holds them all and is not in the future."""
    years = dates.dt.year
    if near_year is None:
        distinct = np.unique(years % 100)
        gaps = np.diff(distinct, append=distinct[0] + 100)
        if (gaps == gaps.max()).sum() > 1:
            everywhere = np.ones(len(written), bool)
            cells.refuse(written, everywhere, "could be in either century. Write whole years.")
        latest = datetime.date.today().year + _YEARS_AHEAD
        last = latest - (latest - distinct[gaps.argmax()]) % 100
    else:
        last = near_year + 50
    shifts = last - (last - years) % 100 - years
    for shift in set(shifts) - {0}:
        dates = dates.mask(shifts == shift, dates + pd.DateOffset(years=shift))
    return dates


def _in_written_zone(dates: pd.Series, written: pd.Series) -> pd.Series:
    if (bare := ~written.str.match(".*" + _OFFSET)).any():
        cells.refuse(written, bare, "has no time zone, and other times have one.")
    parts = written.str.extract(_OFFSET)
    hours, minutes = (parts[name].astype(float).fillna(0) for name in ("hours", "minutes"))
    offsets = (3600 * hours + 60 * minutes) * np.where(parts["sign"] == "-", -1, 1)
    return dates.dt.tz_convert(zones.with_offsets(dates, offsets.to_numpy()))
