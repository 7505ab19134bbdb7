"""Turns the cells of an x column, or a wide table's headers, into positions."""

import dataclasses

import numpy as np
import pandas as pd

from data_pipelines.tables import cells

_YEARS = {"d": 1 / 365.25, "w": 7 / 365.25, "m": 1 / 12, "y": 1.0}
_DURATION = r"(?i)^(\d+(?:\.\d+)?)[ -]?(d|days?|w|wks?|weeks?|m|mos?|months?|y|yrs?|years?)$"
_WITH_TEXT = r"^([^\d-]*)(-?\d+(?:\.\d+)?)(\D*)$"


@dataclasses.dataclass(frozen=True)
class Axis:
    """One x column.

    Attributes:
        kind: "number"; "duration", like 3 Mo and 10 Yr, in years; "marked", like age_20, with the
            same text around each number; or "label", whose position is its index in `labels`.
    """

    name: str
    kind: str
    labels: tuple[str, ...] = ()

    @classmethod
    def like(cls, column: pd.Series, decimal: str) -> "Axis":
        """It has no labels yet."""
        distinct = cells.text(column.drop_duplicates())
        units = distinct.str.extract(_DURATION)[1].str[0].str.lower()
        marks = distinct.str.extract(_WITH_TEXT)[[0, 2]]
        if cells.as_numbers(column, decimal).notna().mean() > 0.5:
            kind = "number"
        elif units.notna().all() and units.nunique() > 1:
            kind = "duration"
        elif marks.notna().all(axis=None) and len(marks.drop_duplicates()) == 1:
            kind = (
                "marked" if distinct.str.extract(_WITH_TEXT)[1].astype(float).is_unique else "label"
            )
        else:
            kind = "label"
        return cls(str(column.name), kind)

    def knowing(self, column: pd.Series) -> "Axis":
        """With any new labels after the known ones."""
        new = sorted(set(column) - set(self.labels)) if self.kind == "label" else []
        return dataclasses.replace(self, labels=(*self.labels, *new))

    def tidy(self, column: pd.Series, decimal: str) -> pd.Series:
        """Numbers, or else the text as it was written."""
        if (empty := cells.text(column) == "").any():
            cells.refuse(column, empty, "is no place, and the row needs one.")
        tidied = cells.numbers(column, decimal) if self.kind == "number" else cells.text(column)
        if self.kind != "label" and (bad := np.isnan(self.positions(tidied))).any():
            cells.refuse(column, pd.Series(bad), "is not a place like the others.")
        return tidied

    def positions(self, tidied: pd.Series) -> np.ndarray:
        if self.kind == "number":
            return tidied.to_numpy(float)
        return cells.by_distinct(tidied, self._positions_of_text).to_numpy(float)

    def _positions_of_text(self, text: pd.Series) -> pd.Series:
        if self.kind == "label":
            return pd.Series(pd.Index(self.labels).get_indexer(pd.Index(text)))
        if self.kind == "marked":
            return text.str.extract(_WITH_TEXT)[1].astype(float)
        parts = text.str.extract(_DURATION)
        years = parts[0].astype(float) * parts[1].str[0].str.lower().map(_YEARS).astype(float)
        return years.fillna(pd.to_numeric(text, errors="coerce"))
