"""Splits a text file into cells, at separators or at the spaces between aligned columns."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa

from data_pipelines.tables.layout import folded
from snp_tf.support.errors import UserError

HEADER_LINES = 100
_SEPARATORS = ",;\t|"
_ENCODINGS = {"utf_8": "utf-8-sig", "utf_16": "utf-16", "cp1252": "cp1252"}
# So many cells are Python strings at once.
_BLOCK = 10**6
# A last line, which a quote that was left open would swallow with all the lines before it.
_END = "\ufffe"


def read(content: bytes, column: str, name: str) -> pd.DataFrame:
    """`name` is the file's, for messages."""
    encoding = _encoding(content, name)
    file = io.TextIOWrapper(io.BytesIO(content), encoding)
    try:
        lines = list(itertools.islice(iter(lambda: file.readline(2**24), ""), HEADER_LINES))
        line, separator = _find_header(lines, column, name)
        file.seek(0)
        rows = itertools.islice(file, line, None)
        blocks = _aligned(list(rows)) if separator == " " else _separated(rows, separator, line)
        table = _packed(blocks)
    except (csv.Error, UnicodeError) as error:
        raise UserError(f"Cannot read {name}: {error}.") from error
    table.index += line + 2
    table.attrs["separator"] = separator
    return table


def header_names(column: str) -> set[str]:
    """A header has one of these cells."""
    return {folded(column), folded(column.split(",")[0])}


def _encoding(content: bytes, name: str) -> str:
    """The first that fits. Tables are too unlike prose for the library's own ranking."""
    matches = charset_normalizer.from_bytes(
        content, threshold=np.inf, cp_isolation=list(_ENCODINGS), preemptive_behaviour=False
    )
    fitting = [codec for key, codec in _ENCODINGS.items() if key in (m.encoding for m in matches)]
    if not fitting:
        raise UserError(f"{name} is not UTF-8, UTF-16 or Windows-1252 text. Save it as CSV UTF-8.")
    return fitting[0]


def _find_header(lines: list[str], column: str, name: str) -> tuple[int, str]:
    wanted = header_names(column)
    found = [
        (-sum(map(bool, names)), number, separator)
        for number, line in enumerate(lines)
        for separator in _SEPARATORS
        if wanted & set(names := list(map(folded, next(_reader([line], separator), []))))
    ]
    # A title may have that word too, but it has fewer cells, and comes before aligned columns.
    if found:
        return min(found)[1:]
    for number, line in reversed(list(enumerate(lines))):
        words = f" {folded(line.lstrip('#').replace('_', '-'))} "
        if not set(line) & set(_SEPARATORS) and any(
            f" {one.replace(' ', space)} " in words for one in wanted for space in " -"
        ):
            return number, " "
    first = re.sub(r"\s+", " ", next(filter(str.strip, lines), "")).strip()
    raise UserError(f"{name} has no column {column!r}. Its first line is {first[:80]!r}.")


def _reader(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _separated(lines: Iterator[str], separator: str, skipped: int) -> Iterator[np.ndarray]:
    """Blocks of cells [R, C], of which the first is the header alone."""
    rows = _reader(itertools.chain(lines, [_END]), separator)
    header, cells, number = next(rows), list[str](), skipped + 1
    yield np.array([header], object)
    width = len(header)
    for number, row in enumerate(rows, skipped + 2):
        if row == [_END]:
            yield np.array(cells, object).reshape(-1, width)
            return
        if len(row) != width:
            if any(map(str.strip, row[width:])):
                raise csv.Error(f"line {number} has {len(row)} cells, and the header has {width}")
            row = (row + [""] * width)[:width]
        if len(cells) >= _BLOCK:
            yield np.array(cells, object).reshape(-1, width)
            cells = []
        cells += row
    raise csv.Error(f"a quote in line {number} is never closed")


def _aligned(lines: list[str]) -> Iterator[np.ndarray]:
    """Cells end at spaces. If some are empty or hold spaces, they end where every line has one."""
    lines = ["" if re.fullmatch(r"[-=_+\s]*", line) else line.rstrip() for line in lines]
    lines[0] = re.sub("^#", " ", lines[0])
    rows = [line.split() for line in lines]
    width = len(rows[0])
    if any(len(row) not in (0, width) for row in rows):
        spans = _spans(lines)
        rows, width = [[line[a:b].strip() for a, b in spans] for line in lines], len(spans)
    cells = np.array([row or [""] * width for row in rows], object)
    yield from (cells[:1], cells[1:])


def _spans(lines: list[str]) -> list[list[int]]:
    """Where the columns start and end. A part without a header, like an hour, is joined on."""
    written = np.zeros(max(map(len, lines)) + 1, bool)
    for line in lines:
        written[: len(line)] |= np.frombuffer(line.encode("utf-32-le"), np.uint32) != ord(" ")
    spans: list[list[int]] = []
    for start, end in np.flatnonzero(np.diff(written, prepend=False)).reshape(-1, 2):
        touches = spans and start == spans[-1][1] + 1
        if touches and not (lines[0][start:end].strip() and lines[0][slice(*spans[-1])].strip()):
            spans[-1][1] = end
        else:
            spans.append([start, end])
    return spans


def _packed(blocks: Iterator[np.ndarray]) -> pd.DataFrame:
    """Arrow strings, or categories where a long column repeats itself, which is far smaller."""
    header = next(blocks)[0].tolist()
    parts: list[list[pa.Array]] = [[] for _ in header]
    for block in blocks:
        for part, column in zip(parts, block.T, strict=True):
            part.append(pa.array(column, pa.large_string()))
            if len(part) == 1 and len(column) > 10**4:
                repeats = 4 * len(part[0].unique()) < len(column)
            else:
                repeats = pa.types.is_dictionary(part[0].type)
            if repeats:
                part[-1] = part[-1].dictionary_encode()
    table = pa.table(list(map(pa.chunked_array, parts)), names=list(map(str, range(len(parts)))))
    return table.to_pandas().set_axis(header, axis=1)
