"""Reads a file as a table of cells, indexed by the row numbers that a spreadsheet would show."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from data_pipelines.tables import cells, text_files
from data_pipelines.tables.layout import folded
from data_pipelines.tables.text_files import HEADER_LINES, header_names
from snp_tf.support.errors import UserError

MOST_BYTES = 10**9
# What a compressed file holds is counted too, at the size of a float64 for a Parquet cell.
_PARQUET_CELL_BYTES = 8
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGE = (EOFError, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


def read_cells(path: Path, column: str) -> pd.DataFrame:
    """The header is the line that has a cell called `column`, or like its first part in "a,b"."""
    path = path.expanduser()
    _check_size(path, path.stat().st_size)
    try:
        match path.suffix.lower():
            case ".xlsx" | ".xlsm":
                table = _read_workbook(path, column)
            case ".parquet" | ".pq":
                table = _read_parquet(path)
            case ".xls" | ".ods":
                raise UserError(f"Cannot read {path}. Save it as .xlsx or CSV.")
            case _:
                table = text_files.read(_content(path), column, str(path))
    except (*_DAMAGE, pa.ArrowException) as error:
        raise UserError(f"Cannot read {path}: {str(error)[:120]}") from error
    table.attrs.setdefault("separator", "")
    return table


def _check_size(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise UserError(f"{path} holds more than {MOST_BYTES // 10**6:,} MB, which is the limit.")


def _content(path: Path) -> bytes:
    if (suffix := path.suffix.lower()) in _OPENERS:
        with _OPENERS[suffix](path) as file:
            return _bounded(path, file)
    if suffix != ".zip":
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1:
            raise UserError(f"{path} holds {len(names)} files. Unpack the one that is the table.")
        with archive.open(names[0]) as file:
            return _bounded(path, file)


def _bounded(path: Path, file: IO[bytes]) -> bytes:
    """Its size is found first, so that too large a file is refused without being held."""
    size = 0
    while block := file.read(2**24):
        _check_size(path, size := size + len(block))
    file.seek(0)
    return file.read(size)


def _read_parquet(path: Path) -> pd.DataFrame:
    with pyarrow.parquet.ParquetFile(path) as file:
        shape = file.metadata
        _check_size(path, shape.num_rows * shape.num_columns * _PARQUET_CELL_BYTES)
        table = file.read().to_pandas()
    table.attrs = {}
    if isinstance(table.index, pd.RangeIndex) and table.index.name is None:
        table.index += 1
    return table


def _read_workbook(path: Path, column: str) -> pd.DataFrame:
    """The first sheet that has the column."""
    with zipfile.ZipFile(path) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
    try:
        book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    except (KeyError, ValueError, SyntaxError) as error:
        raise UserError(f"Cannot read {path} as a workbook: {str(error)[:120]}") from error
    try:
        for sheet in book.worksheets:
            # The size that a sheet states is often wrong.
            sheet.reset_dimensions()
            found = [
                (-sum(cell is not None for cell in row), number)
                for number, row in enumerate(
                    sheet.iter_rows(max_row=HEADER_LINES, values_only=True)
                )
                if header_names(column) & set(map(folded, row))
            ]
            if found:
                rows = list(sheet.iter_rows(min_row=min(found)[1] + 1, values_only=True))
                table = _typed(rows, first_row=min(found)[1] + 1)
                if len(book.worksheets) > 1:
                    table.attrs["remarks"] = [f"Read the sheet {sheet.title!r} and no other."]
                return table
    finally:
        book.close()
    raise UserError(f"No sheet of {path} has a column {column!r}.")


def _typed(rows: list[tuple], first_row: int) -> pd.DataFrame:
    """A column of numbers and missing cells stays numbers, so that no decimal mark is in doubt."""
    table = pd.DataFrame(rows, range(first_row, first_row + len(rows)), dtype=object)
    columns = []
    for _, column in table.iloc[1:].items():
        empty = cells.missing(column)
        numeric = all(type(cell) in (int, float) for cell in column[~empty])
        columns.append(column.mask(empty).astype(float) if numeric else cells.text(column))
    return pd.concat(columns, axis=1).set_axis(cells.text(table.iloc[0]).tolist(), axis=1)
