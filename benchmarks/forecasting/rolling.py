"""Runs a forecaster through a task's origins: ours in this process, and Chronos-2 in another."""

import json
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks import measure
from benchmarks.forecasting.scores import LEVELS
from benchmarks.forecasting.tasks import Task

_PEER = Path(__file__).parents[1] / "peers/chronos2.py"
_PEER_CONTEXT = 1024


class Forecasts(NamedTuple):
    """`quantiles` are [origins, leads, places, levels]. `cpu_seconds` are of updates and forecasts.

    `totals` are [origins, places, 1 + paths]: the outcome's sum over the leads, then each path's.
    """

    quantiles: np.ndarray
    cpu_seconds: float
    fit_seconds: float = 0.0
    tracing_seconds: float = 0.0
    totals: np.ndarray = np.empty(0)


def fit(table: pd.DataFrame, **settings: Any) -> Any:
    """The import is late so that --help needs no TensorFlow."""
    from trainers.forecasting.forecaster import Forecaster

    return Forecaster.fit(table, **settings)


def ours(task: Task, whole_table: bool = False, paths: int = 0) -> Forecasts:
    """Fits once, before the first origin. At each, it updates with the new rows or `whole_table`.

    The first forecast is made once beforehand, so that the time of tracing is counted apart.
    """
    known = task.origins[0]
    settings = {"known": list(task.inputs)} if task.inputs else {}
    first, start = task.readings(0, known), time.perf_counter()
    model = fit(first, time="time", x=task.x, y="y", **settings)
    fit_seconds = time.perf_counter() - start
    quantiles, seconds, totals = [], [], []
    for origin in [known, *task.origins]:
        new, cells = task.readings(0 if whole_table else known, origin), _future(task, origin)
        # A day on which the shop was shut has no inputs, and no reading to score.
        wanted, start = cells.drop(columns="y").dropna(), time.process_time()
        if len(new):
            model.update(new)
        predicted = model.predict(wanted)
        seconds.append(time.process_time() - start)
        known, values = origin, predicted[list(LEVELS)].set_axis(wanted.index).reindex(cells.index)
        if not np.isfinite(values[cells["y"].notna()]).all(axis=None):
            raise RuntimeError(f"A reading of {task.name} has no finite forecast.")
        quantiles.append(values.to_numpy().reshape(task.horizon, -1, len(LEVELS)))
        if paths and len(seconds) > 1:
            totals.append(_totals(task, cells, model.sample(task.horizon, paths=paths, seed=0)))
    return Forecasts(
        np.stack(quantiles[1:]), sum(seconds[1:]), fit_seconds, seconds[0], np.array(totals)
    )


def _future(task: Task, origin: int) -> pd.DataFrame:
    return task.cells(origin, origin + task.horizon)


def _totals(task: Task, cells: pd.DataFrame, drawn: pd.DataFrame) -> np.ndarray:
    """[places, 1 + paths], over the cells that have both a reading and draws. NaN if none has."""
    keys = ["time", *task.x]
    paths = drawn.rename(columns={"valid_time": "time"}).set_index([*keys, "path"])["y"].unstack()
    both = cells[[*keys, "y"]].join(paths, on=keys).drop(columns=keys).dropna()
    place = both.index % len(task.places)
    return both.groupby(place).sum().reindex(task.places.index).to_numpy()


def chronos2(tasks: list[Task], python: str, scratch: Path) -> list[Forecasts]:
    """It sees each place alone, with its last 1,024 steps and any inputs."""
    questions = [
        {"horizon": task.horizon, "origins": [_series(task, origin) for origin in task.origins]}
        for task in tasks
    ]
    file = scratch / "questions.json"
    file.write_text(json.dumps({"levels": [*LEVELS.values()], "tasks": questions}))
    answers = measure.run([python, str(_PEER), str(file)]).figures["tasks"]
    return [Forecasts(np.array(a["quantiles"]).swapaxes(1, 2), a["cpu_seconds"]) for a in answers]


def _series(task: Task, origin: int) -> list[dict[str, Any]]:
    past, future = (
        slice(max(0, origin - _PEER_CONTEXT), origin),
        slice(origin, origin + task.horizon),
    )
    return [
        {
            "target": task.table[place][past].tolist(),
            "past": {name: wide[place][past].tolist() for name, wide in task.inputs.items()},
            "future": {name: wide[place][future].tolist() for name, wide in task.inputs.items()},
        }
        for place in task.table
    ]
