"""Turns the cells of an x or series column, or a wide table's headers, into codes and positions."""

import dataclasses
import functools
import re
from collections.abc import Hashable, Sequence
from typing import Self

import numpy as np
import pandas as pd

from data_pipelines.tables import cells, names

_YEARS = {"d": 1 / 365.25, "w": 7 / 365.25, "m": 1 / 12, "y": 1.0}
_DURATION = re.compile(
    r"(?i)(\d+(?:\.\d+)?)[ -]?(d|days?|w|wks?|weeks?|m|mos?|months?|y|yrs?|years?)"
)
_MARKED = re.compile(r"([^\d-]*)(-?\d+(?:\.\d+)?)(\D*?)\+?")
_KINDS = {
    "number": "coordinates",
    "duration": "durations, as coordinates",
    "marked": "numbers within text, as coordinates",
    "label": "names",
}


@dataclasses.dataclass(frozen=True)
class Axis:
    """One x or series column. A cell's code is its number, or else its index in `labels`.

    Attributes:
        kind: "number"; "duration", like 3 Mo and 10 Yr, in years; "marked", like age_20, with the
            same text around each number; or "label", a name, whose position is its code.
        labels: the cells' text, in order of arrival. It only grows, so codes never change.
    """

    name: str
    kind: str
    labels: tuple[str, ...] = ()

    @classmethod
    def like(cls, column: pd.Series, decimal: str, stated: str, alone: bool) -> Self:
        """It has no labels yet. `stated` is `Layout.places`.

        Long whole numbers are identifiers if the column is `alone`, and else a map's metres.
        """
        distinct = column.drop_duplicates()
        numbers = cells.as_numbers(_closed(distinct), decimal)
        if stated == "names":
            kind = "label"
        elif numbers.notna().mean() > 0.5:
            may_be_names = not stated and (numbers.dropna() % 1 == 0).all()
            kind = "label" if may_be_names and _identify(cells.text(distinct), alone) else "number"
        else:
            kind = _kind_of_text(cells.text(distinct).tolist(), bool(stated))
        return cls(str(column.name), kind)

    def coded(self, column: pd.Series, decimal: str) -> tuple[Self, np.ndarray]:
        """The cells' codes, and the axis with any new labels after the known ones."""
        if self.kind == "number":
            codes = cells.as_numbers(_closed(column), decimal).to_numpy()
            if (bad := ~(abs(codes) < cells.LARGEST)).any():
                if (empty := cells.missing(column)).any():
                    cells.refuse(column, empty, "is no place, and the row needs one.")
                cells.refuse(
                    column, bad, "is not a number. Correct it, or fit with --places=names."
                )
            return self, codes
        written = cells.text(column)
        if (empty := written == "").any():
            cells.refuse(written, empty, "is no name, and the row needs one.")
        codes = names.matched(written, self.labels, self._meaning)
        if not (new := sorted(set(written[codes < 0]))):
            return self, codes.astype(float)
        if self.kind != "label":
            if odd := [label for label in new if not self._fits(label)]:
                cells.refuse(written, written.isin(odd), "is not a place like the others.")
            new.sort(key=self._position)
        codes[codes < 0] = len(self.labels) + names.matched(written[codes < 0], new)
        return dataclasses.replace(self, labels=(*self.labels, *new)), codes.astype(float)

    def written(self, codes: np.ndarray) -> np.ndarray | pd.Index:
        """Numbers, or else the text as it was first written."""
        return codes if self.kind == "number" else self._labels[codes.astype(int)]

    def positions(self, codes: np.ndarray) -> np.ndarray:
        if self.kind in ("number", "label"):
            return codes
        return np.array([self._position(label) for label in self.labels])[codes.astype(int)]

    def __str__(self) -> str:
        return f"{self.name!r} holds {_KINDS[self.kind]}"

    @functools.cached_property
    def _labels(self) -> pd.Index:
        return pd.Index(self.labels, dtype="str")

    def _meaning(self, label: str) -> Hashable:
        return self._position(label) if self._fits(label) else names.loosely(label)

    def _fits(self, label: str) -> bool:
        """Whether it has a position, written like the others' or as a bare number."""
        if self.kind == "duration":
            return bool(_DURATION.fullmatch(label)) or _marks(label) == ("", "")
        usual = _marks(self.labels[0] if self.labels else label)
        return self.kind == "marked" and _marks(label) in (usual, ("", ""))

    def _position(self, label: str) -> float:
        if self.kind == "duration" and (found := _DURATION.fullmatch(label)):
            return float(found[1]) * _YEARS[found[2][0].lower()]
        return float(found[2]) if (found := _MARKED.fullmatch(label)) else np.nan


def read_axes(
    table: pd.DataFrame, axes: Sequence[Axis], decimal: str
) -> tuple[tuple[Axis, ...], np.ndarray]:
    """The axes with any new labels, and the codes [R, len(axes)] of the table's columns."""
    grown, codes = list(axes), np.zeros((len(table), len(axes)))
    for index, axis in enumerate(axes):
        grown[index], codes[:, index] = axis.coded(table[axis.name], decimal)
    return tuple(grown), codes


def _closed(column: pd.Series) -> pd.Series:
    """An open last group, such as the age 110+, stands at its lower end."""
    return column if cells.is_typed(column) else cells.text(column).str.removesuffix("+")


def _identify(digits: pd.Series, alone: bool) -> bool:
    """Whether whole numbers are identifiers: they have leading zeros, or are long and not round."""
    long = alone and digits.str.fullmatch(r"\d{6,}(\.0+)?").mean() > 0.5
    return digits.str.match(r"0\d").any() or (
        long and not digits.str.fullmatch(r".*00(\.0+)?").all()
    )


def _marks(label: str) -> tuple[str, str] | None:
    found = _MARKED.fullmatch(label)
    return (names.loosely(found[1]), names.loosely(found[3])) if found else None


def _kind_of_text(labels: list[str], coordinates: bool) -> str:
    durations = [found for label in labels if (found := _DURATION.fullmatch(label))]
    if len(durations) == len(labels) and len({found[2][0].lower() for found in durations}) > 1:
        return "duration"
    digits = pd.Series([found[2] for label in labels if (found := _MARKED.fullmatch(label))])
    if (
        len(digits) == len(labels)
        and len(set(map(_marks, labels))) == 1
        and digits.astype(float).is_unique
        and (coordinates or not _identify(digits, alone=True))
    ):
        return "marked"
    # Text that is stated to be coordinates is then refused as no number.
    return "number" if coordinates else "label"
