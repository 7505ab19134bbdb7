"""The cells of a table that hold readings: a long table's y, or a wide table's other columns."""

import dataclasses
import functools
from typing import Self

import numpy as np
import pandas as pd

from data_pipelines.tables import cells
from data_pipelines.tables.layout import folded
from snp_tf.support.errors import UserError

MOST_CELLS = 3 * 10**7
# So many text cells are stacked into one column, since a call for each of thousands is slow.
_STACK = 2**18


@dataclasses.dataclass(frozen=True, eq=False)
class Values:
    table: pd.DataFrame

    def __post_init__(self) -> None:
        if self.table.size > MOST_CELLS:
            raise UserError(
                f"The table has {self.table.size:,} cells of readings. The limit is {MOST_CELLS:,}."
            )

    @classmethod
    def of_places(cls, others: pd.DataFrame) -> Self:
        """Of a wide table's other columns, one without a header numbers the rows, and one in
        which no cell starts like a number holds remarks."""
        every, wanted = cls(others), np.ones(others.shape[1], bool)
        for columns, stack in every.stacks:
            like = cells.by_distinct(stack, lambda text: text.str.match(r"\W?\.?\d"))
            wanted[columns] = like.to_numpy().reshape(len(columns), -1).any(1)
        wanted &= [folded(header) not in ("", "unnamed: 0") for header in others.columns]
        return every if wanted.all() else cls(others.iloc[:, wanted])

    @functools.cached_property
    def stacks(self) -> list[tuple[np.ndarray, pd.Series]]:
        """The numbers of some text columns, and their cells end to end."""
        written, width = np.flatnonzero(~self._typed), max(1, _STACK // max(1, len(self.table)))
        columns = [column for _, column in self.table.iloc[:, written].items()]
        return [
            (written[start : start + width], _stacked(columns[start : start + width]))
            for start in range(0, len(written), width)
        ]

    def decimal_mark(self, more: list[pd.Series], given: str, separator: str, usual: str) -> str:
        try:
            stacks = [stack for _, stack in self.stacks]
            return cells.decimal_mark([*stacks, *more], given, separator, usual)
        except UserError:
            # A stack cannot name the row and the column.
            columns = [column for _, column in self.table.items()]
            return cells.decimal_mark([*columns, *more], given, separator, usual)

    def numbers(self, decimal: str) -> np.ndarray:
        """[R, C] float64, NaN where a cell is missing."""
        numbers, bad = np.empty(self.table.shape), np.zeros(self.table.shape[1], bool)
        typed = self.table.iloc[:, self._typed].to_numpy(float, na_value=np.nan)
        numbers[:, self._typed], bad[self._typed] = typed, (abs(typed) >= cells.LARGEST).any(0)
        for columns, stack in self.stacks:
            values = cells.as_numbers(stack, decimal)
            numbers[:, columns] = values.to_numpy().reshape(len(columns), -1).T
            bad[columns] = cells.unreadable(stack, values).reshape(len(columns), -1).any(1)
        if bad.any():
            # This refuses the column's first such cell.
            cells.numbers(self.table.iloc[:, int(bad.argmax())], decimal)
        return numbers

    @functools.cached_property
    def _typed(self) -> np.ndarray:
        return np.array([pd.api.types.is_numeric_dtype(kind) for kind in self.table.dtypes], bool)


def _stacked(columns: list[pd.Series]) -> pd.Series:
    if len(columns) == 1:
        return columns[0]
    return pd.concat([column.astype("str") for column in columns], ignore_index=True)
