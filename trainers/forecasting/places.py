"""Where and when to forecast."""

from typing import Any

import numpy as np
import pandas as pd

from data_pipelines.tables import cells
from data_pipelines.tables.history import History
from snp_tf.support.errors import UserError

OWN_COLUMNS = ["lead", "issue_time", "valid_time"]
_MOST_ROWS = 10**7


def forecast_rows(history: History, horizon: int, at: Any) -> pd.DataFrame:
    """Leads 1 to `horizon`, or lead 0 alone, at each series' own places or `at` those given."""
    columns, own, names = history.columns, history.places, history.columns.series
    order = np.lexsort([*own.coordinates.T[::-1], own.series])
    places = own.frame.assign(issue_time=history.last_times[own.series])
    places = places.iloc[order[history.has_readings[order]]]
    if at is not None:
        last = places[[*names, "issue_time"]].drop_duplicates()
        if not columns.x:
            raise UserError("at needs a table with places, and this one has no x.")
        at = at if isinstance(at, pd.DataFrame) else _as_table(at, columns.x)
        at = at[~at.apply(cells.missing).all(axis=1)]
        _check_size(len(last) * len(at))
        places = last.merge(history.read_places(at).drop_duplicates(), how="cross")
    leads = pd.DataFrame({"lead": range(min(1, horizon), horizon + 1)})
    _check_size(len(places) * len(leads))
    rows = places.merge(leads, how="cross").sort_values([*names, "lead"], kind="stable")
    rows["valid_time"] = history.calendar.later(rows["issue_time"], rows["lead"].to_numpy())
    return rows[[*names, *OWN_COLUMNS, *columns.x]].reset_index(drop=True)


def _check_size(rows: int) -> None:
    if not 0 < rows <= _MOST_ROWS:
        raise UserError(f"The forecast would have {rows:,} rows, and may have 1 to {_MOST_ROWS:,}.")


def _as_table(places: Any, names: list[str]) -> pd.DataFrame:
    values = np.array(places, object)
    if values.ndim == 1 and len(names) == 1:
        values = values[:, None]
    if values.shape[1:] != (len(names),):
        raise UserError(f"Each place of at must have {len(names)} values: {', '.join(names)}.")
    return pd.DataFrame(values, range(1, len(values) + 1), names)
