"""Reads the time of each row, from one column or several."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from data_pipelines.tables import cells, dates, time_parts, zones
from data_pipelines.tables.columns import Columns, pick
from data_pipelines.tables.layout import Layout
from snp_tf.support.errors import UserError


class Times(NamedTuple):
    """Each row's instant, and whether that is in doubt because its local hour came twice."""

    instants: np.ndarray
    doubtful: np.ndarray
    dated: bool
    zone: str
    spelling: str


def read_times(
    table: pd.DataFrame,
    columns: Columns,
    layout: Layout,
    decimal: str,
    near_year: int | None,
    place: np.ndarray,
) -> Times:
    """Rows with the same number in `place` [R] are of one series and place."""
    parts = pick(table, columns.time_columns)
    which, first = cells.distinct_rows([column for _, column in parts.items()], len(parts))
    parts = parts.iloc[first]
    column, implied, seconds = parts.iloc[:, 0], "", None
    if columns.time_parts:
        column, implied, seconds = time_parts.joined(parts)
    elif isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    date_format = implied or layout.date_format
    times, spelling = dates.read(column, date_format, decimal, columns.dates, near_year)
    if not (dated := zones.is_dated(times)) and (layout.timezone or columns.time_parts):
        raise UserError(f"{columns.time!r} holds numbers, and dates are needed. See --date_format.")
    if seconds is not None:
        times = times + pd.to_timedelta(seconds, "s")
    zone = zones.name_of(times)
    if layout.timezone and not zone:
        instants, doubtful = zones.localized(times, which, place, zones.checked(layout.timezone))
    else:
        instants, doubtful = zones.instants(times)[which], np.zeros(len(which), bool)
    return Times(instants, doubtful, dated, zones.checked(layout.timezone) or zone, spelling)
