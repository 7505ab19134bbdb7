"""Scores the forecaster on the last fifth of a table: ahead, and at places that it is denied.

python -m benchmarks.tables --table=FILE --time=date --x=east,north --y=PM10

The model is fitted on the first 80% of the table's times, and then only updated.
"Lead" counts the table's own times. Its rivals are each place's last reading and its mean so far.
"Filled in" shows the model a random share of each time's readings, and scores the others.
"Left out" fits it without a fifth of the places, and scores those.
"""

import dataclasses
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.forecasting import rolling
from data_pipelines.tables.columns import Columns
from data_pipelines.tables.files import read_cells
from data_pipelines.tables.history import History
from data_pipelines.tables.layout import Layout
from snp_cli.command import Command
from snp_tf.support.settings import Settings, setting
from trainers.forecasting.settings import FitSettings

_TRAINING_SHARE, _LEADS = 0.8, (1, 7)


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    table: str = setting("", "A table with one y.")
    share: float = setting(0.15, "The share of readings that filling in is given.", 0, 1)
    leave_out: bool = setting(True, "Whether to train again without some places.")


def measure(given: dict[str, Any]) -> None:
    options, layout = Options.pick(given), Layout.pick(given)
    history = History.of(read_cells(Path(options.table), layout.time), layout)
    readings, columns = history.readings, history.columns
    step = readings.groupby(columns.time).ngroup()
    tested, y = step >= int(_TRAINING_SHARE * (step.max() + 1)), readings[columns.y[0]]
    names = {"time": columns.time, "x": columns.x, "y": columns.y, "series": columns.series}
    settings = names | dataclasses.asdict(FitSettings.pick(given))
    start, rng = time.perf_counter(), np.random.default_rng(0)
    model = rolling.fit(readings[~tested], **settings)
    print(f"The fit took {time.perf_counter() - start:.0f} s.")
    for lead, predicted in _ahead(model, readings, columns, step, tested).groupby("lead"):
        _report(f"Lead {lead}", predicted.join(_rivals(readings, columns, step, lead)), y)

    # All the history is thinned, so that no reading is known better than the share allows.
    shown = rng.random(len(readings)) < options.share
    model.update(readings[shown], replace=True)
    _report("Filled in", model.predict(readings.loc[tested & ~shown, columns.keys]), y)
    if options.leave_out:
        place = _groups(readings, columns.x)
        left_out = place.isin(rng.permutation(place.max() + 1)[: (place.max() + 1) // 5])
        model = rolling.fit(readings[~tested & ~left_out], **settings)
        model.update(readings[tested & ~left_out])
        _report("Left out", model.predict(readings.loc[tested & left_out, columns.keys]), y)


def _ahead(
    model: Any, readings: pd.DataFrame, columns: Columns, step: pd.Series, tested: pd.Series
) -> pd.DataFrame:
    """Forecasts from each time, from the fit's last on. Their index is that of `readings`."""
    forecasts = []
    for now, new in readings[tested].groupby(step):
        lead = step - now + 1
        predicted = model.predict(readings.loc[lead.isin(_LEADS), columns.keys])
        forecasts.append(predicted.assign(lead=lead[predicted.index]))
        model.update(new)
    return pd.concat(forecasts)


def _rivals(readings: pd.DataFrame, columns: Columns, step: pd.Series, lead: int) -> pd.DataFrame:
    """For each reading. A place that has had none has no rival, and is left out of their RMSE."""
    place = _groups(readings, [*columns.series, *columns.x])
    wide = readings[columns.y[0]].set_axis([step, place]).unstack()
    rivals = {"persistence": wide.ffill(), "place_mean": wide.expanding().mean()}
    return pd.DataFrame({name: r.shift(lead).to_numpy()[step, place] for name, r in rivals.items()})


def _groups(readings: pd.DataFrame, names: list[str]) -> pd.Series:
    return readings.groupby(names or np.zeros(len(readings))).ngroup()


def _report(title: str, predicted: pd.DataFrame, y: pd.Series) -> None:
    truth = y[predicted.index]
    guesses = predicted.filter(["mean", "persistence", "place_mean"])
    errors = guesses.sub(truth, axis=0).pow(2).mean() ** 0.5
    rivals = "".join(f", {name} {error:.4g}" for name, error in errors.drop("mean").items())
    coverage = truth.between(predicted["q05"], predicted["q95"]).mean()
    print(
        f"{title}: RMSE {errors['mean']:.4g}{rivals}, coverage_90 {coverage:.3f}, "
        f"{len(truth)} readings"
    )


main = Command(__doc__, [Options, Layout, FitSettings], measure, ["table", "time"])

if __name__ == "__main__":
    main()
