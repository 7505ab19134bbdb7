"""Reads a text table as cells, indexed by the row numbers that a spreadsheet would show."""

import csv
import itertools
import re
from pathlib import Path

import pandas as pd

from data_pipelines.tables.layout import folded
from snp_tf.support.errors import UserError

MOST_BYTES = 500 * 10**6
_HEADER_LINES = 100
_SEPARATORS = ",;\t|"


def read_cells(path: Path, column: str) -> pd.DataFrame:
    """The header is the first line that has a cell called `column`."""
    if path.stat().st_size > MOST_BYTES:
        raise UserError(f"{path} is larger than {MOST_BYTES // 10**6} MB, which is the limit.")
    try:
        line, separator = _find_header(path, column)
        cells = pd.read_csv(
            path,
            sep=separator,
            skiprows=line,
            header=None,
            dtype="category",
            encoding="utf-8-sig",
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error
    except (pd.errors.ParserError, csv.Error) as error:
        cause = str(error).strip().removeprefix("Error tokenizing data. C error: ")
        raise UserError(f"Cannot read {path}: {cause}.") from error
    cells.index += line + 1
    cells.columns = pd.Index(cells.iloc[0].tolist())
    cells.attrs["separator"] = separator
    return cells.iloc[1:]


def _find_header(path: Path, column: str) -> tuple[int, str]:
    with path.open(encoding="utf-8-sig") as file:
        lines = list(itertools.islice(iter(lambda: file.readline(2**24), ""), _HEADER_LINES))
    found = [
        (-sum(map(bool, names)), number, separator)
        for number, line in enumerate(lines)
        for separator in _SEPARATORS
        if folded(column) in (names := _names(line, separator))
    ]
    if not found:
        first = re.sub(r"\s+", " ", next(filter(str.strip, lines), "")).strip()
        raise UserError(f"{path} has no column {column!r}. Its first line is {first[:80]!r}.")
    # A title may have that word too, but fewer cells.
    return min(found)[1:]


def _names(line: str, separator: str) -> list[str]:
    return [folded(n) for n in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
