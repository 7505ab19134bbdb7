"""Scores each reading by how far it lies from the forecast of the step before."""

from typing import Any

import numpy as np
import pandas as pd

from data_pipelines.tables.history import History
from data_pipelines.tables.jumps import spelled
from snp_tf.support.errors import UserError
from trainers.forecasting import knots
from trainers.forecasting.columns import beside, keys_of, place_name
from trainers.forecasting.engines import Requests, first_ticks
from trainers.forecasting.grid import whole
from trainers.forecasting.timeline import step_end
from trainers.forecasting.trained import Trained

FLAGGED_BEYOND = 5
# A place's first steps are never flagged, since no model could know its pace yet.
_SETTLING = 8
_AT_ONCE, _MOST_TOLD = 100_000, 5


def score(history: History, model: Trained, since: Any, latest: int | None) -> pd.DataFrame:
    """A row for each reading and column of y. A series' first step has no forecast, and no rows."""
    (place, series, ticks, y), grain = history.arrays, knots.resolution(history)
    issued = whole(ticks) - 1 + step_end(history)
    kept = issued >= first_ticks(history)[series]
    if since is not None:
        kept &= ticks >= _tick(history, since)
    rows = np.flatnonzero(kept)
    if latest is not None:
        age = history.last_ticks[series[rows]] - ticks[rows]
        rows = np.sort(rows[np.argsort(age, kind="stable")[: max(0, latest)]])
    median, scores = np.zeros((2, len(rows), y.shape[1]))
    for start in range(0, len(rows), _AT_ONCE):
        own = rows[part := slice(start, start + _AT_ONCE)]
        requests = Requests.at(history, place[own], ticks[own], issued[own])
        quantiles = model.project(history, requests, knots.LEVELS)[..., 1:]
        median[part] = quantiles[..., len(knots.LEVELS) // 2]
        scores[part] = np.clip(0, *knots.score_range(quantiles, y[own], grain))
    index, column = known = np.nonzero(~np.isnan(y[rows]))
    settled = ticks[rows] >= history.calendar.ticks_at(history.spans[:, 0])[place[rows]] + _SETTLING
    results = {
        "column": np.array(history.columns.y)[column],
        "reading": y[rows][known],
        "median": median[known],
        "score": scores[known],
        "flagged": (abs(scores[known]) > FLAGGED_BEYOND) & settled[index],
    }
    times = history.times_of(rows[index])
    return beside(keys_of(history, place[rows[index]], times), pd.DataFrame(results))


def told(history: History, scored: pd.DataFrame) -> list[str]:
    """A line on how many of `score`'s rows are flagged, and one for each of the latest few."""
    columns = history.columns
    flagged = scored[scored.iloc[:, -1]].sort_values(columns.time, kind="stable")
    lines = [f"{len(flagged):,} of the latest {len(scored):,} readings are flagged as anomalies."]
    lines[0] += f" The last {_MOST_TOLD}:" * (len(flagged) > _MOST_TOLD)
    for _, row in flagged.tail(_MOST_TOLD).iterrows():
        name, reading, median, value, _ = row.iloc[-5:]
        where = ", ".join(filter(None, [spelled(row[columns.time]), place_name(history, row)]))
        expected = f"for a median of {median:.6g} (score {value:+.1f})"
        lines.append(f"  {where}: {name} is {reading:.10g}, {expected}.")
    return lines


def _tick(history: History, time: Any) -> float:
    calendar = history.calendar
    try:
        if calendar.unit == "numbers":
            return calendar.ticks(pd.Index([float(time)]))[0]
        times = pd.to_datetime([str(time)], format="ISO8601")
        zone = history.last_times.tz if times.tz is None else None
        return calendar.ticks(times.tz_localize(zone) if zone else times)[0]
    except (TypeError, ValueError) as error:
        kind = "a number" if calendar.unit == "numbers" else "a time like 2024-12-31 18:00"
        raise UserError(f"since must be {kind}, as the table's are, not {time!r}.") from error
