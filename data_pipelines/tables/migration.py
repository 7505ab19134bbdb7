"""Opens table format 1, which kept the tidy table's columns, and gave zoned times back in UTC.

Each file is migrated by itself, since a killed update may have replaced only one of them.
"""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from data_pipelines.tables import cells, zones
from data_pipelines.tables.axes import Axis
from data_pipelines.tables.chunks import Chunk, keys_of
from data_pipelines.tables.columns import Columns
from data_pipelines.tables.places import Register


def description(content: dict[str, Any]) -> dict[str, Any]:
    """The content of table.json, in format 2."""
    if "trained_until" not in content:
        return content
    columns, calendar = dict(content["columns"]), dict(content["calendar"])
    series = [{"name": name, "kind": "label"} for name in columns.pop("series")]
    zone = "UTC" if calendar.pop("zoned") else ""
    return {
        "layout": content["layout"],
        "columns": columns | {"series_axes": series, "inputs": []},
        "calendar": calendar | {"zone": zone, "opening": None},
        "notes": {"trained_until": float(content["trained_until"])},
    }


def arrays(
    columns: Columns, stored: dict[str, np.ndarray]
) -> tuple[Columns, dict[str, np.ndarray]]:
    """The content of readings.npz in format 2, and the columns with all its labels."""
    if "places" in stored:
        return columns, stored
    # NumPy before 2.2 added an array called allow_pickle, so the columns are taken by name.
    names = [*columns.keys, *columns.y]
    table = pd.DataFrame({name: stored[f"arr_{index}"] for index, name in enumerate(names)})
    which, first = cells.distinct_rows(
        [table[n] for n in (*columns.series, *columns.x)], len(table)
    )
    coded = [_coded(a, table[a.name].iloc[first]) for a in (*columns.series_axes, *columns.axes)]
    axes = tuple(axis for axis, _ in coded)
    codes = np.column_stack([np.zeros((len(first), 0)), *(own for _, own in coded)])
    register, split = Register(codes[:0]).including(codes), len(columns.series)
    keys = keys_of(zones.instants(table[columns.time]), register.find(codes)[which])
    keys, y = Chunk(keys, table[list(columns.y)].to_numpy(float)).sorted()
    return dataclasses.replace(columns, series_axes=axes[:split], axes=axes[split:]), {
        "places": register.codes,
        "time": keys.real,
        "place": keys.imag,
        "y": y,
        **dict.fromkeys(["input_tick", "input_owner", "inputs"], np.zeros(0)),
    }


def _coded(axis: Axis, column: pd.Series) -> tuple[Axis, np.ndarray]:
    """Format 1 took names exactly as written, and put those that it had not listed last."""
    if axis.kind == "number":
        return axis, column.to_numpy(float)
    labels = (*axis.labels, *sorted(set(column) - set(axis.labels)))
    return dataclasses.replace(axis, labels=labels), pd.Index(labels).get_indexer(pd.Index(column))
