"""Columns that help a forecast and are not forecast themselves, and public holidays."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Self

import holidays
import numpy as np
import pandas as pd

from data_pipelines.tables import cells, names
from snp_tf.support.errors import UserError

MOST_CATEGORIES = 32
_TRUTH = {"true": 1.0, "yes": 1.0, "y": 1.0, "t": 1.0, "false": 0.0, "no": 0.0, "n": 0.0, "f": 0.0}


@dataclasses.dataclass(frozen=True)
class Input:
    """One column. It is stored as a number, which for a category is its index in `labels`.

    Attributes:
        kind: "number", "boolean" or "category".
        width: how many of the first `labels` have an encoded column of their own. Those are the
            first table's commonest, so the encoding never changes.
    """

    name: str
    known_ahead: bool
    kind: str = "number"
    labels: tuple[str, ...] = ()
    width: int = 1

    def like(self, column: pd.Series, decimal: str) -> Self:
        """With the kind and the labels of a first table's column."""
        given = column[~cells.missing(column)]
        if given.empty:
            raise UserError(f"Column {self.name!r} is empty, so it cannot be an input.")
        if cells.as_numbers(given, decimal).notna().mean() > 0.5:
            return self
        if cells.text(given).str.lower().isin(_TRUTH).all():
            return dataclasses.replace(self, kind="boolean")
        # Each category goes by its commonest spelling.
        counts = cells.text(column[~_without_label(column)]).value_counts().sort_index()
        counts = counts.sort_values(ascending=False, kind="stable")
        spellings = counts.index.to_series().groupby(names.loosely, sort=False).first()
        totals = counts.groupby(names.loosely).sum()[spellings.index].to_numpy()
        labels = tuple(spellings.iloc[np.argsort(-totals, kind="stable")])
        width = min(len(labels), MOST_CATEGORIES)
        return dataclasses.replace(self, kind="category", labels=labels, width=width)

    def coded(self, column: pd.Series, decimal: str) -> tuple[Self, np.ndarray]:
        """The cells as numbers, NaN where missing, and the input with any new labels."""
        if self.kind != "category":
            values = cells.as_numbers(column, decimal)
            if not cells.is_typed(column):
                truth = cells.by_distinct(column, lambda c: c.str.lower().map(_TRUTH).astype(float))
                values = values.where(values.notna().to_numpy(), truth.to_numpy())
            if (bad := cells.unreadable(column, values)).any():
                cells.refuse(column, bad, f"is not a {self.kind}, as the others are.")
            return self, values.to_numpy()
        which, first = cells.distinct_rows([column], len(column))
        written = cells.text(column.iloc[first])
        known = {names.loosely(label): label for label in self.labels}
        empty = _without_label(written)
        for label in sorted(set(written[~empty])):
            known.setdefault(names.loosely(label), label)
        codes = pd.Index(list(known)).get_indexer(pd.Index(written.map(names.loosely)))
        grown = dataclasses.replace(self, labels=tuple(known.values()))
        return grown, np.where(empty, np.nan, codes)[which]

    @property
    def encoded_names(self) -> list[str]:
        return [f"{self.name}={label}" for label in self.labels[: self.width]] or [self.name]

    def encoded(self, codes: np.ndarray) -> np.ndarray:
        """[P] -> [P, width]. A category is one-hot, and all 0 for a label without a column."""
        if self.kind != "category":
            return codes[:, None]
        return np.where(np.isnan(codes)[:, None], np.nan, codes[:, None] == np.arange(self.width))

    def __str__(self) -> str:
        kind = f"{len(self.labels):,} categories" if self.labels else f"{self.kind}s"
        return f"{self.name!r} ({kind}, {'known ahead' if self.known_ahead else 'observed'})"


def read_inputs(
    given: pd.DataFrame, sources: Sequence[Input], decimal: str
) -> tuple[tuple[Input, ...], np.ndarray]:
    """The inputs with any new labels, and their codes [R, len(sources)], NaN if not `given`."""
    grown, codes = list(sources), np.full((len(given), len(sources)), np.nan)
    for index, source in enumerate(sources):
        if source.name in given:
            grown[index], codes[:, index] = source.coded(given[source.name], decimal)
    return tuple(grown), codes


def _without_label(column: pd.Series) -> np.ndarray:
    """As a category, such as a kind of promotion, None is a label like any other."""
    return cells.missing(column).to_numpy() & (cells.text(column).str.lower() != "none").to_numpy()


def is_holiday(region: str, dates: pd.DatetimeIndex) -> np.ndarray:
    """Whether each local date is a public holiday of a `region` such as US or DE-BY."""
    days = dates.tz_localize(None).to_numpy().astype("M8[D]")
    listed = [day for year in dates.year.unique() for day in _holidays_of(region, int(year))]
    return np.isin(days, np.array(listed, "M8[D]"))


@functools.cache
def _holidays_of(region: str, year: int) -> list:
    country, _, part = region.partition("-")
    try:
        part = part.upper() if len(part) <= 3 else part
        return list(holidays.country_holidays(country.upper(), part or None, year))
    except NotImplementedError as error:
        raise UserError(
            f"There are no holidays for {region!r}. Give an ISO 3166 code such as US or DE-BY."
        ) from error
