"""Forecasts each reading of the test span from earlier ones, beside two simple rivals."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from data_pipelines.tables.history import History
from snp_tf.support.formats import Format
from trainers.forecasting.columns import STATISTICS
from trainers.forecasting.engines import Project, Requests
from trainers.forecasting.kalman import preparing
from trainers.forecasting.kalman.steps import Steps
from trainers.forecasting.settings import LEVELS

FORMAT = Format("snp-tf backtest", version=1)
RIVALS = {"persistence": "persistence", "place_mean": "the mean of each place"}
_MOST_LEADS, _MOST_NEIGHBOURS = 7, 1000


class Backtest(NamedTuple):
    """`forecasts` has a row for each lead, column of y and reading, and `scores` sums them up."""

    forecasts: pd.DataFrame
    scores: pd.DataFrame

    def verdicts(self) -> list[str]:
        """One sentence for each column of y and rival."""
        sentences = []
        for name, scores in self.scores.groupby("y", sort=False):
            for rival, title in RIVALS.items():
                lost = scores[scores["rmse"] >= scores[f"{rival}_rmse"]]
                shown, verb = (lost, "LOSES to") if len(lost) else (scores, "beats")
                leads, first = ", ".join(map(str, shown["lead"])), shown.iloc[0]
                errors = f"RMSE {first['rmse']:.4g} against {first[f'{rival}_rmse']:.4g}"
                sentences.append(
                    f"{name}: the model {verb} {title} at lead {leads} ({errors} at the first)."
                )
        return sentences

    def summary(self) -> dict[str, Any]:
        return {"verdicts": self.verdicts(), "scores": self.scores.to_dict("records")}


def run(history: History, project: Project, horizon: int) -> Backtest:
    """A forecast at lead k knows the steps that are at least k - 1/2 ticks older."""
    steps, columns = preparing.steps_of(history), history.columns
    place, series, ticks, values = history.arrays
    leads = np.unique(np.geomspace(1, max(1, horizon), 50).round().astype(int))
    leads = leads[np.unique(np.linspace(0, len(leads) - 1, _MOST_LEADS).round().astype(int))]
    tested = np.flatnonzero(ticks > history.notes["trained_until"])
    row, lead = np.tile(tested, len(leads)), leads.repeat(len(tested))
    origin = steps.latest(series[row], ticks[row] - lead + 0.5)
    row, lead, origin = (part[origin >= 0] for part in (row, lead, origin))
    requests = Requests.at(history, place[row], ticks[row], steps.tick[origin])
    predicted = project(history, requests, LEVELS)
    parts = []
    for index, y in enumerate(values.T):
        part = pd.DataFrame(predicted[:, index], columns=STATISTICS)
        part = part.assign(y=index, row=row, place=place[row], lead=lead, truth=y[row])
        parts.append(part.assign(**_rivals(history, steps, y, row, origin))[~np.isnan(y[row])])
    forecasts = pd.concat(parts, ignore_index=True)
    forecasts["y"] = pd.Categorical.from_codes(forecasts["y"], pd.Index(columns.y))
    return Backtest(forecasts, _scores(forecasts))


def _rivals(
    history: History, steps: Steps, y: np.ndarray, row: np.ndarray, origin: np.ndarray
) -> dict[str, np.ndarray]:
    """The place's last reading and the mean of its readings, both as known at each `origin`.

    A place that has had none takes the origin's nearest reading, and the training span's mean.
    """
    place, known = history.arrays.place.astype(int), np.flatnonzero(~np.isnan(y))
    known = known[np.argsort(place[known], kind="stable")]
    keys = place[known] * len(steps) + steps.of_reading[known]
    last = np.searchsorted(keys, place[row] * len(steps) + origin, "right") - 1
    seen = (last >= 0) & (place[known[last]] == place[row])
    groups = pd.Series(y[known]).groupby(place[known])
    means = (groups.cumsum() / (groups.cumcount() + 1)).to_numpy()
    overall = np.nanmean(y[history.arrays.ticks <= history.notes["trained_until"]])
    latest, mean = (np.where(seen, values[last], overall) for values in (y[known], means))
    new = np.flatnonzero(~seen)
    for step, which in pd.Series(new).groupby(origin[new]):
        others = steps.rows(np.array(step), _MOST_NEIGHBOURS)
        if len(others := np.unique(others[~np.isnan(y[others])])):
            distance = np.square(steps.x[row[which], None] - steps.x[others]).sum(-1)
            latest[which] = y[others[distance.argmin(1)]]
    return {"persistence": latest, "place_mean": mean}


def _scores(forecasts: pd.DataFrame) -> pd.DataFrame:
    truth, keys = forecasts["truth"], [forecasts["y"], forecasts["lead"]]
    scores = truth.groupby(keys, observed=True).size().to_frame("readings")
    for prefix, guess in {"": "mean", **{f"{rival}_": rival for rival in RIVALS}}.items():
        errors = forecasts[guess] - truth
        scores[f"{prefix}rmse"] = (errors**2).groupby(keys, observed=True).mean() ** 0.5
    for name, low, high in [("coverage_50", "q25", "q75"), ("coverage_90", "q05", "q95")]:
        inside = (forecasts[low] <= truth) & (truth <= forecasts[high])
        scores[name] = inside.groupby(keys, observed=True).mean()
    return scores.reset_index().astype({"y": str})
