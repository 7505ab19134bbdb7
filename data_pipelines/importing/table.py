"""Reads a table with one row for each view."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from data_pipelines.importing.recordings import (
    Frame,
    Lens,
    Recording,
    note_action,
    picture_path,
    split_named,
)
from data_pipelines.importing.settings import ImportSettings
from data_pipelines.poses import rigid
from data_pipelines.tables import cells
from data_pipelines.tables.files import read_cells
from data_pipelines.tables.layout import folded
from data_pipelines.tables.readings import pick

_MATRIX = [f"m{row}{column}" for row in range(3) for column in range(4)]
_QUATERNION = ["x", "y", "z", "qw", "qx", "qy", "qz"]


def read(file: Path, settings: ImportSettings) -> Iterator[Recording]:
    """A row without an image is a step without views, which may still have an action."""
    table = read_cells(file, "episode")
    headers = {folded(header): header for header in table.columns}
    pose = _MATRIX if "m00" in headers else _QUATERNION
    lens = [n for pair in [("fx", "fy"), ("cx", "cy")] if pair[0] in headers for n in pair]
    action = [header for name, header in headers.items() if name.startswith("action")]
    split = ["split"] * ("split" in headers)
    separator = table.attrs["separator"]
    table = pick(table, ["episode", "step", "image", *split, *pose, *lens, *action])
    table = table[~(cells.missing(table["step"]) & cells.missing(table["image"]))]
    words = table[["episode", "image", *split]].apply(cells.text)
    numeric = [table[name] for name in ["step", *pose, *lens, *action]]
    decimal = cells.decimal_mark(numeric, "", separator)
    values = pd.concat([cells.numbers(column, decimal) for column in numeric], axis=1)
    for name, column in values.items():
        needed = (words["image"] != "") | (name in ["step", *action])
        if (empty := column.isna() & needed).any():
            cells.refuse(table[name], empty, "is not a number.")
    if (broken := values["step"] % 1 != 0).any():
        cells.refuse(table["step"], broken, "is not a whole number.")
    if split and (unknown := words["split"].map(split_named) == "").any():
        cells.refuse(table["split"], unknown, "is not train, val or test.")
    keys = [words["episode"], *(words[name].map(split_named) for name in split)]
    steps = values["step"] - values["step"].groupby(keys).transform("min")
    # Frame numbers such as 0, 5, 10 are consecutive steps.
    steps //= math.gcd(*map(int, steps.unique())) or 1

    # The test split comes first, so that it is known that there is one.
    for key, rows in sorted(words.groupby(keys, sort=False), key=lambda group: group[0][1:]):
        frames: list[Frame] = []
        actions: dict[int, np.ndarray] = {}
        for row, image, step, numbers in zip(
            rows.index,
            rows["image"],
            steps[rows.index].map(int),
            values.loc[rows.index].to_dict("records"),
            strict=True,
        ):
            name = f"Row {row} of {file}"
            if action:
                note_action(actions, step, np.array([numbers[column] for column in action]), name)
            if image:
                focal, centre = (
                    tuple(numbers[n] for n in pair if n in lens)
                    for pair in [("fx", "fy"), ("cx", "cy")]
                )
                checked = Lens(focal, centre=centre).checked(name, settings.field_of_view)
                matrix, path = (
                    _matrix([numbers[column] for column in pose]),
                    picture_path(file, image),
                )
                frames.append(Frame(str(path), step, path, rigid(matrix, name), checked))
        yield Recording(frames, actions, key[1] if split else "")


def _matrix(numbers: list[float]) -> np.ndarray:
    """From its own twelve entries, or from a position and a unit quaternion (w, x, y, z)."""
    if len(numbers) == 12:
        return np.reshape(numbers, (3, 4))
    w, axis = numbers[3], np.array(numbers[4:])
    turn = (
        (w * w - axis @ axis) * np.eye(3)
        + 2 * np.outer(axis, axis)
        + 2 * w * np.cross(np.eye(3), axis)
    )
    return np.c_[turn, numbers[:3]]
