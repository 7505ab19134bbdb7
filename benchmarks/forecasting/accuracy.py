"""The cases that score forecasts on a folder of real tables, which `tasks` describes."""

import dataclasses
import statistics
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.forecasting import rolling, scores
from benchmarks.forecasting.rolling import Forecasts
from benchmarks.forecasting.tasks import Task, definitions, read_task, read_wide
from benchmarks.scaling import Rows
from snp_tf.support.errors import UserError
from snp_tf.support.settings import Settings, setting

_PATHS = 200
# Each column, and how the last row sums it up over the tables.
_ACCURACY: dict[str, Callable[[Iterable[float]], float]] = {
    "Loss / seasonal naive's": statistics.geometric_mean,
    "Chronos-2's / seasonal naive's": statistics.geometric_mean,
    "Loss / Chronos-2's": statistics.geometric_mean,
    "90% cover": statistics.fmean,
    "Chronos-2's cover": statistics.fmean,
    "Fit, s": sum,
    "Tracing, CPU s": sum,
    "Updates and forecasts, CPU s": sum,
    "Chronos-2, CPU s": sum,
}
_TOTALS = _ACCURACY | dict.fromkeys(
    ["Each place's totals: 90% cover", "All places' totals: 90% cover"], statistics.fmean
)


@dataclasses.dataclass(frozen=True)
class Tables(Settings):
    tables: str = setting("", "A folder of tables; see benchmarks/forecasting/tasks.py.")
    only: tuple = setting((), "The names of the tables to score; by default all.")
    earlier: bool = setting(False, "Whether to cut off each table's scored span, for tuning.")
    whole_table: bool = setting(False, "Whether an update is given all rows, not just new ones.")
    peer: str = setting("", "A Python with chronos-forecasting, to score Chronos-2 in the run.")

    def defined(self, suits: Callable[[dict[str, Any]], bool]) -> dict[str, dict[str, Any]]:
        if not self.tables:
            raise UserError("This case needs --tables.")
        suited = {name: d for name, d in definitions(Path(self.tables)).items() if suits(d)}
        if not suited or not set(self.only) <= suited.keys():
            raise UserError(f"The tables for this case are: {', '.join(suited) or 'none'}.")
        return {name: suited[name] for name in self.only or suited}

    def tasks(self, with_inputs: bool) -> list[Task]:
        defined = self.defined(lambda definition: ("known" in definition) == with_inputs)
        tasks = [read_task(Path(self.tables), *item) for item in defined.items()]
        return [task.earlier() if self.earlier else task for task in tasks]

    def peers(self, tasks: list[Task], scratch: Path) -> list[Forecasts]:
        """Without a peer they are NaN, and its cells stay empty."""
        if self.peer:
            return rolling.chronos2(tasks, self.peer, scratch)
        return [Forecasts(np.full(len(scores.LEVELS), np.nan), np.nan) for _ in tasks]


def accuracy(scratch: Path, tables: Tables) -> Rows:
    return _compare(scratch, tables, _ACCURACY, paths=0)


def totals(scratch: Path, tables: Tables) -> Rows:
    """As `accuracy`, and how well sample paths give the sum over the horizon."""
    return _compare(scratch, tables, _TOTALS, _PATHS)


def _compare(scratch: Path, tables: Tables, columns: dict[str, Callable], paths: int) -> Rows:
    tasks, rows = tables.tasks(with_inputs=False), []
    for task, theirs in zip(tasks, tables.peers(tasks, scratch), strict=True):
        ours = rolling.ours(task, tables.whole_table, paths)
        loss, peer_loss = _relative_loss(task, ours), _relative_loss(task, theirs)
        row = [loss, peer_loss, loss / peer_loss, _coverage(task, ours), _coverage(task, theirs)]
        row += [ours.fit_seconds, ours.tracing_seconds, ours.cpu_seconds, theirs.cpu_seconds]
        if paths:
            overall = pd.DataFrame(np.concatenate(ours.totals))
            overall = overall.groupby(overall.index // len(task.places)).sum(min_count=1)
            row += [_coverage_of_totals(ours.totals), _coverage_of_totals(overall.to_numpy())]
        rows.append(row)
        yield [f"`{task.name}`", *_written(row)]
    by_column = zip(columns.values(), np.transpose(rows), strict=True)
    yield ["Geometric mean, mean cover, total time", *_written(f(c) for f, c in by_column)]


def known_inputs(scratch: Path, tables: Tables) -> Rows:
    """Losses are relative to seasonal naive's."""
    tasks = tables.tasks(with_inputs=True)
    pairs = [variant for task in tasks for variant in (task, task.without_inputs())]
    peers = iter(tables.peers(pairs, scratch))
    for task in tasks:
        ours = rolling.ours(task, tables.whole_table)
        blind = rolling.ours(task.without_inputs(), tables.whole_table)
        runs = [ours, blind, next(peers), next(peers)]
        losses = [_relative_loss(task, run) for run in runs]
        ratios = [losses[0] / losses[1], losses[0] / losses[2]]
        yield [f"`{task.name}`", *_written([*losses, *ratios, _coverage(task, ours)])]


def gaps(_: Path, tables: Tables) -> Rows:
    """Fits the masked copy of a table, and scores the readings that only the original has."""
    folder = Path(tables.tables)
    for name, definition in tables.defined(lambda d: "masked" in d).items():
        whole = read_task(folder, name, definition)
        masked = read_wide(folder, definition["masked"]).set_axis(whole.table.columns, axis=1)
        masked = masked.reindex(whole.table.index)
        shown = dataclasses.replace(whole, table=masked).readings(0, len(masked))
        linear = masked.interpolate(limit_direction="both")
        cells = whole.cells(0, len(masked)).assign(linear=linear.to_numpy().ravel())
        hidden = masked.isna().to_numpy().ravel() & cells["y"].notna()
        cells = cells[hidden & cells["time"].dt.month.isin(definition["months"])]
        filled = rolling.fit(shown, time="time", x=whole.x, y="y").fill_gaps()
        cells = cells.merge(filled, "left", ["time", *whole.x], validate="one_to_one")
        if missed := cells["q50"].isna().sum():
            raise RuntimeError(f"{missed:,} hidden readings of {name} were not filled.")
        errors = cells[["q50", "mean", "linear"]].sub(cells["y"], axis=0).abs().mean()
        covered = scores.coverage(*cells[["y", "q05", "q95"]].to_numpy().T)
        yield [f"`{name}`", f"{len(cells):,}", *_written([*errors, covered])]


def _relative_loss(task: Task, forecasts: Forecasts) -> float:
    naive = scores.pinball_loss(task, scores.seasonal_naive(task))
    return scores.pinball_loss(task, forecasts.quantiles) / naive


def _coverage(task: Task, forecasts: Forecasts) -> float:
    low, high = forecasts.quantiles[..., 0], forecasts.quantiles[..., -1]
    return np.nan if np.isnan(low).all() else scores.coverage(scores.outcomes(task), low, high)


def _coverage_of_totals(totals: np.ndarray) -> float:
    """`totals` are [..., 1 + paths]. Weibull's positions make the cover of true draws 90%."""
    low, high = np.quantile(totals[..., 1:], [0.05, 0.95], axis=-1, method="weibull")
    return scores.coverage(totals[..., 0], low, high)


def _written(figures: Iterable[float]) -> list[str]:
    return ["" if np.isnan(f) else f"{f:.3f}" if f < 10 else f"{f:.2f}" for f in figures]


_LOSSES = ["With inputs", "Without", "Chronos-2 with", "Chronos-2 without"]
_ERRORS = ["MAE of the median", "MAE of the mean", "MAE of linear interpolation"]
CASES: dict[Callable[..., Rows], list[str]] = {
    accuracy: ["Table", *_ACCURACY],
    totals: ["Table", *_TOTALS],
    known_inputs: ["Table", *_LOSSES, "With / without", "With / Chronos-2 with", "90% cover"],
    gaps: ["Table", "Readings", *_ERRORS, "90% cover"],
}
