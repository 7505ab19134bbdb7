"""Scores trainers.forecast's defaults on a table: ahead in time, and at places that it is denied.

python -m benchmarks.tables --table=FILE --time=date --x=east,north --y=PM10

"Filled in" shows the model a random share of each time's readings, and scores the others.
"Left out" trains it without a fifth of the places, and scores those.
"""

import dataclasses
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from data_pipelines.tables.layout import Layout
from snp_cli.command import Command
from snp_tf.support.settings import Settings, setting
from trainers.forecasting.settings import FitSettings


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    table: str = setting("", "A CSV file with one y.")
    share: float = setting(0.15, "The share of readings that filling in is given.", 0, 1)
    leave_out: bool = setting(True, "Whether to train again without some places.")


def measure(given: dict[str, Any]) -> None:
    from data_pipelines.tables.files import read_cells
    from trainers.forecasting.forecaster import Forecaster
    from trainers.forecasting.history import History, group_numbers

    options, settings, layout = Options.pick(given), FitSettings.pick(given), Layout.pick(given)
    start, rng = time.perf_counter(), np.random.default_rng(0)
    history = History.of(read_cells(Path(options.table), layout.time), layout)
    model = Forecaster.fit_history(history, settings)
    print(model.backtest().scores.round(4).to_string(index=False))
    print(f"{model.updates} updates kept, {time.perf_counter() - start:.0f} s with the backtest")
    readings, tested = history.readings, history.ticks > history.trained_until

    def knowing(rows: np.ndarray) -> History:
        return dataclasses.replace(history, readings=readings[rows].reset_index(drop=True))

    def score(title: str, model: Forecaster, wanted: pd.DataFrame) -> None:
        predicted, truth = model.predict(wanted), wanted[history.columns.y[0]]
        rmse = np.sqrt(np.mean((predicted["mean"] - truth) ** 2))
        coverage = truth.between(predicted["q05"], predicted["q95"]).mean()
        print(f"{title}: RMSE {rmse:.4g}, coverage_90 {coverage:.3f}, {len(truth)} readings")

    # The whole history is thinned, so that no reading is known better than the share allows.
    shown = rng.random(len(readings)) < options.share
    model.history = knowing(shown)
    score("Filled in", model, readings[tested & ~shown])
    if options.leave_out:
        place = group_numbers(readings, history.columns.x)
        left_out = np.isin(place, rng.permutation(place.max() + 1)[: (place.max() + 1) // 5])
        model = Forecaster.fit_history(knowing(~left_out), settings)
        score("Left out", model, readings[tested & left_out])


main = Command(__doc__, [Options, Layout, FitSettings], measure, ["table", "time"])

if __name__ == "__main__":
    main()
