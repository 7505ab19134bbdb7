"""A table with the origins that it is forecast from, and how a folder of them is read.

A folder has NAME.csv.gz for each task, and may have NAME.places.csv, with the coordinates of each
column. Its tasks.json, or else the one beside this file, gives each NAME these keys:

    horizon, origins, gap   so many steps from so many origins, `gap` steps apart, up to the end
    season                  the steps that seasonal naive looks back
    long                    for a long file: its `time`, `y` and any `place` column, and its `step`.
                            Other files have the times first, and then a column for each place.
    known                   the columns of a long file that are known ahead
    masked, months          a copy with readings removed, and the months in which they are scored
"""

import dataclasses
import json
from pathlib import Path
from typing import Any, Self

import pandas as pd

from snp_tf.support.errors import UserError


@dataclasses.dataclass(frozen=True)
class Task:
    """`table` and each of `inputs` are [times, places]. `places` has a row for each place."""

    name: str
    table: pd.DataFrame
    places: pd.DataFrame
    inputs: dict[str, pd.DataFrame]
    horizon: int
    season: int
    count: int
    gap: int

    def __post_init__(self) -> None:
        if self.origins[0] <= self.season:
            raise UserError(f"{self.name} has no more than a season before its first origin.")

    @property
    def origins(self) -> list[int]:
        """The number of rows that each forecast knows."""
        last = len(self.table) - self.horizon
        return [last - self.gap * back for back in reversed(range(self.count))]

    @property
    def x(self) -> list[str]:
        return list(self.places)

    def earlier(self) -> Self:
        """The same task without its scored span, to tune on."""
        end = self.origins[0]
        inputs = {name: values[:end] for name, values in self.inputs.items()}
        return dataclasses.replace(self, table=self.table[:end], inputs=inputs)

    def without_inputs(self) -> Self:
        return dataclasses.replace(self, inputs={})

    def cells(self, start: int, stop: int) -> pd.DataFrame:
        """A row for each time and then place, read or not: time, x, the inputs and y."""
        times = self.table.index[start:stop].to_frame(index=False, name="time")
        columns = self.inputs | {"y": self.table}
        values = {name: wide[start:stop].to_numpy().ravel() for name, wide in columns.items()}
        return times.merge(self.places, how="cross").assign(**values)

    def readings(self, start: int, stop: int) -> pd.DataFrame:
        return self.cells(start, stop).dropna(subset="y").reset_index(drop=True)


def definitions(folder: Path) -> dict[str, dict[str, Any]]:
    own = folder / "tasks.json"
    return json.loads((own if own.exists() else Path(__file__).with_name("tasks.json")).read_text())


def read_wide(folder: Path, name: str) -> pd.DataFrame:
    return pd.read_csv(folder / f"{name}.csv.gz", index_col=0, parse_dates=True).astype(float)


def read_task(folder: Path, name: str, definition: dict[str, Any]) -> Task:
    inputs = {}
    if long := definition.get("long"):
        rows = pd.read_csv(folder / f"{name}.csv.gz", parse_dates=[long["time"]])
        rows["place"] = rows[long["place"]] if "place" in long else name

        def widen(column: str) -> pd.DataFrame:
            wide = rows.pivot(index=long["time"], columns="place", values=column)
            return wide.asfreq(long["step"])

        table, inputs = widen(long["y"]), {c: widen(c) for c in definition.get("known", [])}
    else:
        table = read_wide(folder, name)
    places = pd.DataFrame({"place": table.columns})
    if (file := folder / f"{name}.places.csv").exists():
        places = pd.read_csv(file, index_col=0).loc[table.columns].reset_index(drop=True)
    sizes = (definition[key] for key in ("horizon", "season", "origins", "gap"))
    return Task(name, table, places, inputs, *sizes)
