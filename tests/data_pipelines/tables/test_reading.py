"""Reading users' tables as they are saved."""

import bz2
import datetime
import gzip
import lzma
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from data_pipelines.tables import cells, files, text_files, values
from data_pipelines.tables.history import History
from data_pipelines.tables.layout import Layout
from snp_tf.support.errors import UserError

CLEAN = "day,x,level\n2024-01-13,1.5,1234.5\n2024-01-13,2,-3\n2024-02-01,1.5,0.25\n"
ROWS = [("2024-01-13", 1.5, 1234.5), ("2024-01-13", 2.0, -3.0), ("2024-02-01", 1.5, 0.25)]


def rows_of(history):
    return [(str(time)[:10], *rest) for time, *rest in history.readings.itertuples(index=False)]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffRiver levels, by day\n\n" + CLEAN.upper().replace("\n", "\r\n\r\n") + "Source: us\n",
        "level;x;day\n0,25;1,5;01.02.2024\n1.234,5;1,5;13.01.2024\n\u22123;2;13.01.2024\n;;\n",
        'day\tx\tlevel\n1/13/24\t1.5\t"1,234.5"\n1/13/24\t2\t-3\n2/1/24\t1.5\t.25\n2/1/24\t2\tN/A\n',
        "day, x, level\n20240113, 1.5, 1234.5\n20240113, 2, -3\n20240201, 1.5, 2.5e-1\n",
        CLEAN + "2024-02-01,1.5,0.25\n",
        CLEAN.replace("\n", ",\r").replace("level,", "level"),
        CLEAN.replace("1234.5", "+1\u00a0234.5"),
        "Levels by day\n\nday  x  level\n---  -  -----\n"
        + CLEAN.partition("\n")[2].replace(",", " "),
        """Levels by day and place
day                  x   level  remark
2024-01-13 00:00   1.5  1234.5  after rain
2024-01-13 00:00     2      -3
2024-02-01 00:00   1.5    0.25
2024-02-01 00:00     2          broken gauge""",
        'day,2,1.5,notes\n"Feb 1, 2024",,0.25,dry\n"Jan 13, 2024",-3,1234.5,\n'.replace(
            "2,1.5", "2.0,1.5"
        ),
    ],
)
def test_every_spelling_gives_the_same_readings(read, text):
    assert rows_of(read(text)) == ROWS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("-3", "low"), "Row 3, column 'level': 'low' is not a number"),
        (f"title\n\n{CLEAN}2024-02-01,two,1\n", "Row 7, column 'x': 'two' is not a number"),
        (CLEAN + "2024-01-13,2,7\n", "Rows 3 and 5 give different 'level'"),
        ("day,x,level\n01/02/2024,1,1\n01/03/2024,1,2\n", "Row 2, column 'day'.*--date_format"),
        (CLEAN.replace("02-01", "02-31"), "Row 4, column 'day'"),
        (CLEAN.replace("2024-02-01", ""), "Row 4, column 'day': '' is no time"),
        ("day;x;level\n1;1;1.234\n2;1;2\n", "Row 2, column 'level'.*--decimal"),
        (CLEAN.replace("level", "height"), "no columns called 'level': day, x, height"),
        (CLEAN + "2024-03-01,1,5,0,25\n", "line 5"),
        ("day,x,level\n", "no readings"),
        (CLEAN.replace("-3", '"-3'), "quote in line 3 is never closed"),
        ("day,1.5,2\n1,1,2\n2,3,4x\n", "Row 3, column '2': '4x' is not a number"),
        ("day;1;2\n1;1;2\n2;3;4.000\n", "Row 3, column '2'.*--decimal"),
        ("day,x,level\n2024-01-01T00:00Z,1,1\n2024-01-02T00:00,1,2\n", "Row 3.*no time zone"),
    ],
)
def test_faults_are_named(read, text, cause):
    with pytest.raises(UserError, match=cause):
        read(text)


def test_options_settle_what_is_ambiguous(read):
    text = "day;x;level\n01/02/2024;1;1.234\n01/02/2024;1;2\n02/02/2024;1;3\n"
    options = {"date_format": "%d/%m/%Y", "decimal": "comma", "average_duplicates": True}
    assert rows_of(read(text, **options)) == [("2024-02-01", 1, 618), ("2024-02-02", 1, 3)]


def test_limits_are_refused(read, monkeypatch, tmp_path):
    (packed := tmp_path / "table.csv.gz").write_bytes(gzip.compress(1000 * CLEAN.encode()))
    for module, limit in [(values, "MOST_CELLS"), (files, "MOST_BYTES")]:
        monkeypatch.setattr(module, limit, 2)
        with pytest.raises(UserError, match="limit"):
            read(CLEAN)
    monkeypatch.setattr(files, "MOST_BYTES", 10_000)
    with pytest.raises(UserError, match="limit"):
        files.read_cells(packed, "day")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Köln", "Orléans", "5 € m²"])
def test_encodings(read, encoding, name):
    history = read(f"day;x;level\r\n1;{name};1\r\n2;{name};2\r\n", encoding)
    assert history.places.frame["x"].tolist() == [name]


def save_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("levels.csv", CLEAN)


def save_workbook(path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Levels")
    rows = [(datetime.date.fromisoformat(day), *rest) for day, *rest in ROWS]
    for row in [
        ["Levels", "day"],
        [],
        ["Day", "X", "Level"],
        *rows,
        [rows[2][0], 2, "n/a"],
        ["By us"],
    ]:
        sheet.append(row)
    book.save(path)


def save_parquet(path):
    table = pd.DataFrame(ROWS, columns=["day", "x", "level"]).astype({"day": "M8[s]"})
    table.set_index("day").to_parquet(path)


SAVERS = {
    "csv.gz": lambda path: path.write_bytes(gzip.compress(CLEAN.encode())),
    "csv.bz2": lambda path: path.write_bytes(bz2.compress(CLEAN.encode())),
    "csv.xz": lambda path: path.write_bytes(lzma.compress(CLEAN.encode())),
    "zip": save_zip,
    "XLSX": save_workbook,
    "parquet": save_parquet,
}


@pytest.mark.parametrize("suffix", SAVERS)
def test_every_kind_of_file_gives_the_same_readings_or_is_refused_if_cut(read, tmp_path, suffix):
    SAVERS[suffix](path := tmp_path / f"levels.{suffix}")
    history = History.of(files.read_cells(path, "day"), read(CLEAN).layout)
    assert rows_of(history) == ROWS
    assert ("Read the sheet 'Levels' and no other" in history.summary()) == (suffix == "XLSX")
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(UserError, match="Cannot read"):
        files.read_cells(path, "day")


def test_a_file_of_many_blocks_reads_as_one(read, monkeypatch):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"day": np.arange(12_000) // 3, "x": list("abc") * 4000})
    table["level"] = rng.normal(size=len(table))
    monkeypatch.setattr(text_files, "_BLOCK", 33_000)
    monkeypatch.setattr(cells, "_BLOCK", 5000)
    assert read(table.to_csv()).readings.to_numpy().tolist() == table.to_numpy().tolist()


@pytest.mark.parametrize(
    ("header", "first", "second", "expected"),
    [
        ("Year,Month", "2023,Dec", "2024,January", ["2023-12-01", "2024-01-01"]),
        ("day,month,year", "1,2,2024", "2,2,2024", ["2024-02-01", "2024-02-02"]),
        ("yr,mo,dy,hr", "99,12,31,23", "99,12,31,24", ["1999-12-31 23:00", "2000-01-01"]),
        ("year,quarter", "2023,Q4", "2024,1", ["2023-10-01", "2024-01-01"]),
        ("year,week", "2020,53", "2021,1", ["2020-12-28", "2021-01-04"]),
        ("date,time", "13.1.2024,9:30", "13.1.2024,10:00", ["2024-01-13 9:30", "2024-01-13 10:00"]),
        ("date,hour", "2024-01-13,9", "2024-01-13,10", ["2024-01-13 9:00", "2024-01-13 10:00"]),
    ],
)
def test_a_time_may_be_split_over_columns(read, header, first, second, expected):
    history = read(f"{header},x,level\n{first},1,1\n{second},1,2\n", time=header)
    assert history.readings[header].tolist() == list(map(pd.Timestamp, expected))


@pytest.mark.parametrize("spelling", ["%b-%y", "%m/%d/%y"])
@pytest.mark.parametrize("first", [1960, 1935, 1995])
def test_years_of_two_digits_stay_in_one_run(spelling, first):
    months = pd.date_range(f"{first}-01-28", periods=373, freq=pd.DateOffset(months=1))
    table = pd.DataFrame({"month": months.strftime(spelling), "y": range(373)})
    history = History.of(table[:-1], Layout(time="month", y="y")).updated(table[-1:])[0]
    assert history.readings["month"].dt.year.tolist() == months.year.tolist()
    assert history.readings["y"].tolist() == list(range(373))


def test_a_whole_century_of_two_digits_is_refused():
    table = pd.DataFrame({"month": [f"Jan-{year:02}" for year in range(100)], "y": range(100)})
    with pytest.raises(UserError, match="either century"):
        History.of(table, Layout(time="month", y="y"))


@pytest.mark.parametrize(
    ("headers", "stated", "kind", "positions"),
    [
        ("10 Yr,3 Mo,1 Yr", "", "duration", [10, 0.25, 1]),
        ("age 5,age 110+,age 7", "", "marked", [5, 110, 7]),
        ("5,110+,7", "", "number", [5, 110, 7]),
        ("300000,100000,250000", "", "number", [3e5, 1e5, 2.5e5]),
        ("Oslo,Bern,Graz", "", "label", [2, 0, 1]),
        ("360610062,360610056,060370002", "", "label", [2, 1, 0]),
        ("360610062,360610056,360370002", "", "label", [2, 1, 0]),
        ("DE003,DE001,DE002", "", "label", [2, 0, 1]),
        ("7,3,5", "names", "label", [2, 0, 1]),
        ("5947029,5930802,5930803", "coordinates", "number", [5947029, 5930802, 5930803]),
    ],
)
def test_a_wide_tables_headers_are_places(read, headers, stated, kind, positions):
    history = read(f"day,{headers}\n1,0,1,2\n2,3,4,5\n", places=stated, wide=True)
    place = history.arrays.place[history.arrays.y[:, 0].argsort()[:3]]
    assert history.places.coordinates[place, 0].tolist() == positions
    assert history.columns.axes[0].kind == kind
    assert ("holds names" in history.summary()) == (not history.columns.has_coordinates)
    if kind != "number":
        assert history.places.frame["x"][place].tolist() == headers.split(",")


def test_identifiers_are_names_and_a_maps_metres_are_coordinates(read):
    text = "day,x,north,level\n1,360610056,5947029,1\n2,360610062,5930802,2\n"
    assert read(text).places.frame["x"].tolist() == ["360610056", "360610062"]
    typed = pd.DataFrame({"day": [1, 2], "x": [2**62, 2**62 + 1], "level": [1, 2]})
    assert History.of(typed, read(text).layout).places.frame["x"].map(int).equals(typed["x"])
    coordinates = read(text, x="x,north").places.coordinates
    assert coordinates.tolist() == [[360610056, 5947029], [360610062, 5930802]]


def test_a_table_is_wide_only_by_the_rule(read):
    text = "day,temp,humidity\n1,2,3\n2,4,5\n"
    for x in ("", "station"):
        with pytest.raises(UserError, match=r"no columns called .*day, temp, humidity.*--wide"):
            read(text, x=x, y="tmp")
    assert not read(text, x="", y="temp").columns.wide
    assert list(read(text, x="", y="").readings) == ["day", "x", "value"]
    assert list(read(text, x="kind", y="tmp", wide=True).readings) == ["day", "kind", "tmp"]


def test_the_summary_says_what_was_understood_and_left_out(read):
    text = "day;x;level;flag\n13.01.2024;1,5;2;a\n14.01.2024;1,5;3;\n14.01.2024;1,5;3;\nBy us\n"
    assert read(text).summary() == (
        "2 readings at 1 places in 1 series, from 2024-01-13 to 2024-01-14. One step is 1 day. "
        "'x' holds coordinates (--places says otherwise). Left out the columns 'flag'. "
        "Numbers have a decimal comma. Left out 1 rows without readings. "
        "Merged 1 readings into others of the same time and place."
    )


@pytest.mark.parametrize(
    "index",
    [pd.date_range("2024", periods=13, freq="MS"), pd.period_range("2024", periods=13, freq="M")],
)
def test_a_series_or_an_unnamed_index_needs_no_column_names(index):
    series = pd.Series(np.arange(13.0), index)
    for table in (series, series.rename("sales"), series.to_frame("Oslo")):
        history = History.of(table[:12], Layout()).updated(table[12:])[0]
        assert history.readings["time"].tolist() == list(pd.date_range("2024", "2025", freq="MS"))
        assert history.arrays.y[:, 0].tolist() == list(range(13))


def test_twelve_times_are_enough():
    assert History.of(pd.Series(range(12)), Layout()).arrays.ticks.tolist() == list(range(12))
    with pytest.raises(UserError, match="11 different times"):
        History.of(pd.Series(range(11)), Layout())


def test_typed_columns_are_not_turned_into_text(monkeypatch):
    index = pd.MultiIndex.from_product([["a", "b"], pd.date_range("2024", periods=500)])
    table = index.to_frame(False, ["x", "day"]).assign(y=range(1000), price=1.5)
    history = History.of(table, Layout(time="day", x="x", y="y", known="price"))
    sizes, convert = [], cells.by_distinct
    monkeypatch.setattr(cells, "by_distinct", lambda c, f: sizes.append(len(c)) or convert(c, f))
    history.updated(table)
    assert max(sizes) == 2


def test_a_spreadsheets_day_numbers_are_dates_only_on_request(read):
    text = "day,x,level\n45304.2083333333,1,1\n45304.25,1,2\n"
    assert "plain numbers, not dates" in read(text).summary()
    days = read(text, date_format="excel").readings["day"].astype(str).tolist()
    assert days == ["2024-01-13 05:00:00", "2024-01-13 06:00:00"]


def test_names_that_look_alike_are_kept_apart_and_reported(read):
    history = read("day,x,level\n1,Oslo,1\n2,oslo,2\n")
    assert len(history.places) == 2
    assert "kept apart, such as 'Oslo', 'oslo'" in history.summary()
