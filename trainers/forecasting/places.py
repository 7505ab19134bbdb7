"""Where and when to forecast."""

from typing import Any

import numpy as np
import pandas as pd

from data_pipelines.tables import cells
from data_pipelines.tables.history import History, Wanted
from data_pipelines.tables.jumps import spelled
from snp_tf.support.errors import UserError
from trainers.forecasting.columns import place_name
from trainers.forecasting.engines import Requests, first_ticks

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


def requests_for(history: History, rows: pd.DataFrame) -> Requests:
    """For any of `forecast_rows`."""
    wanted = history.locate(rows, rows["valid_time"])
    return checked_requests(history, wanted, history.last_ticks[wanted.series])


def checked_requests(history: History, wanted: Wanted, issued: np.ndarray) -> Requests:
    begun = (wanted.series >= 0) & (issued >= first_ticks(history)[wanted.series])
    if not begun.all():
        cells.refuse(wanted.times, ~begun, "comes before any reading of its series.")
    if (missing := _missing_inputs(history, wanted)).any():
        row = np.where(missing.any(1), wanted.ticks, np.inf).argmin()
        names = [source.name for source in history.columns.inputs for _ in range(source.width)]
        where = place_name(history, wanted.keys.iloc[row])
        cure = "Add rows with it and an empty y, or forecast less far."
        if wanted.place[row] < 0 and not history.columns.wide:
            cure = "That place is new, so give it in the rows of predict."
        raise UserError(
            f"The known input {names[missing[row].argmax()]!r} is missing at "
            f"{spelled(wanted.times.iloc[row])}{f' for {where}' * bool(where)}. {cure}"
        )
    return Requests(
        wanted.series, wanted.place, wanted.coordinates, wanted.ticks, issued, wanted.inputs
    )


def leads_with_inputs(history: History, horizon: int, at: Any) -> int:
    """How many of the first leads have all their known inputs."""
    rows = forecast_rows(history, horizon, at)
    missing = _missing_inputs(history, history.locate(rows, rows["valid_time"])).any(1)
    return int(rows["lead"].to_numpy()[missing].min(initial=horizon + 1)) - 1


def _missing_inputs(history: History, wanted: Wanted) -> np.ndarray:
    """[Q, K]. In the past an input may be missing, as it may be in training."""
    future = wanted.ticks > history.last_ticks[wanted.series]
    return np.isnan(wanted.inputs) & history.known_ahead & future[:, None]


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
