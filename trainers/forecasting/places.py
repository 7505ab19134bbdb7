"""Where and when to forecast."""

from typing import Any

import numpy as np
import pandas as pd

from data_pipelines.tables import cells
from data_pipelines.tables.readings import MOST_READINGS, pick
from snp_tf.support.errors import UserError
from trainers.forecasting.history import History

OWN_COLUMNS = ["lead", "issue_time", "valid_time"]


def forecast_rows(history: History, horizon: int, at: Any) -> pd.DataFrame:
    """Leads 1 to `horizon`, or lead 0 alone, at each series' own places or `at` those given."""
    columns, readings, names = history.columns, history.readings, list(history.columns.series)
    last = readings.groupby(history.series).tail(1)[[*names, columns.time]]
    last = last.rename(columns={columns.time: "issue_time"})
    if at is None:
        places = readings[[*names, *columns.x]].assign(_series=history.series).drop_duplicates()
        order = np.lexsort(
            [*columns.knowing(readings).positions(places).T[::-1], places["_series"]]
        )
        places = places.iloc[order]
        issued = last["issue_time"].iloc[places.pop("_series")]
        places["issue_time"] = issued.array
    else:
        if not columns.x:
            raise UserError("at needs a table with places, and this one has no x.")
        at = at if isinstance(at, pd.DataFrame) else _as_table(at, columns.x)
        at = at[~at.apply(cells.missing).all(axis=1)]
        _check_size(len(last) * len(at))
        places = last.merge(read_places(history, at).drop_duplicates(), how="cross")
    leads = pd.DataFrame({"lead": range(min(1, horizon), horizon + 1)})
    _check_size(len(places) * len(leads))
    rows = places.merge(leads, how="cross").sort_values([*names, "lead"], kind="stable")
    rows["valid_time"] = history.calendar.later(rows["issue_time"], rows["lead"].to_numpy())
    return rows[[*names, *OWN_COLUMNS, *columns.x]].reset_index(drop=True)


def _check_size(rows: int) -> None:
    if not 0 < rows <= MOST_READINGS:
        raise UserError(
            f"The forecast would have {rows:,} rows, and may have 1 to {MOST_READINGS:,}."
        )


def _as_table(places: Any, names: list[str]) -> pd.DataFrame:
    values = np.array(places, object)
    if values.ndim == 1 and len(names) == 1:
        values = values[:, None]
    if values.shape[1:] != (len(names),):
        raise UserError(f"Each place of at must have {len(names)} values: {', '.join(names)}.")
    return pd.DataFrame(values, range(1, len(values) + 1), names)


def read_places(history: History, table: pd.DataFrame) -> pd.DataFrame:
    axes = history.columns.knowing(history.readings).axes
    given = pick(table, history.columns.x).copy()
    separator, layout = table.attrs.get("separator", ""), history.layout
    decimal = cells.decimal_mark([c for _, c in given.items()], layout.decimal, separator)
    for axis in axes:
        given[axis.name] = column = axis.tidy(given[axis.name], decimal)
        if axis.kind == "label" and (new := ~column.isin(axis.labels)).any():
            cells.refuse(column, new, "is a name without readings. New places need numbers for x.")
    return given
