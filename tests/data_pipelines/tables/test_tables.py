"""Reading users' tables, and their calendars."""

import numpy as np
import pandas as pd
import pytest

from data_pipelines.tables import files, readings
from data_pipelines.tables.calendars import Calendar
from data_pipelines.tables.layout import Layout
from snp_tf.support.errors import UserError
from trainers.forecasting.history import History

CLEAN = "day,x,level\n2024-01-13,1.5,1234.5\n2024-01-13,2,-3\n2024-02-01,1.5,0.25\n"
ROWS = [("2024-01-13", 1.5, 1234.5), ("2024-01-13", 2.0, -3.0), ("2024-02-01", 1.5, 0.25)]


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **layout):
        (path := tmp_path / "table.csv").write_bytes(text.encode(encoding))
        layout = Layout(**{"time": "day", "x": "x", "y": "level"} | layout)
        return readings.tidy(files.read_cells(path, layout.time), layout)

    return read


def rows_of(tidied):
    return [(str(time)[:10], *rest) for time, *rest in tidied[0].itertuples(index=False)]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffRiver levels, by day\n\n" + CLEAN.upper().replace("\n", "\r\n\r\n") + "Source: us\n",
        "level;x;day\n0,25;1,5;01.02.2024\n1.234,5;1,5;13.01.2024\n\u22123;2;13.01.2024\n;;\n",
        'day\tx\tlevel\n1/13/24\t1.5\t"1,234.5"\n1/13/24\t2\t-3\n2/1/24\t1.5\t.25\n2/1/24\t2\tN/A\n',
        "day, x, level\n20240113, 1.5, 1234.5\n20240113, 2, -3\n20240201, 1.5, 2.5e-1\n",
        CLEAN + "2024-02-01,1.5,0.25\n",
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
        ("title\n\n" + CLEAN.replace(",2,", ",two,"), "Row 5, column 'x': 'two' is not a number"),
        (CLEAN + "2024-01-13,2,7\n", "Rows 3 and 5 give different 'level'"),
        ("day,x,level\n01/02/2024,1,1\n01/03/2024,1,2\n", "Row 2, column 'day'.*--date_format"),
        (CLEAN.replace("02-01", "02-31"), "Row 4, column 'day'"),
        (CLEAN.replace("2024-02-01", ""), "Row 4, column 'day': '' is no time"),
        ("day;x;level\n1;1;1.234\n2;1;2\n", "Row 2, column 'level'.*--decimal"),
        (CLEAN.replace("level", "height"), "no columns called 'level': day, x, height"),
        (CLEAN + "2024-03-01,1,5,0,25\n", "line 5"),
        ("day,x,level\n", "no readings"),
    ],
)
def test_faults_are_named(read, text, cause):
    with pytest.raises(UserError, match=cause):
        read(text)


def test_options_settle_what_is_ambiguous(read):
    text = "day;x;level\n01/02/2024;1;1.234\n01/02/2024;1;2\n"
    options = {"date_format": "%d/%m/%Y", "decimal": "comma", "average_duplicates": True}
    assert rows_of(read(text, **options)) == [("2024-02-01", 1, 618)]


def test_limits_and_other_encodings_are_refused(read, monkeypatch):
    with pytest.raises(UserError, match="not UTF-8"):
        read(CLEAN, "utf-16")
    for module, limit in [(readings, "MOST_READINGS"), (files, "MOST_BYTES")]:
        monkeypatch.setattr(module, limit, 2)
        with pytest.raises(UserError, match="limit"):
            read(CLEAN)


@pytest.mark.parametrize(
    ("headers", "positions"),
    [
        ("10 Yr,3 Mo,1 Yr", [10, 0.25, 1]),
        ("age 5,age 40,age 7", [5, 40, 7]),
        ("Oslo,Bern,Graz", [2, 0, 1]),
    ],
)
def test_a_wide_tables_headers_are_places(read, headers, positions):
    table, columns = read(f"day,{headers}\n1,0,1,2\n")
    assert columns.positions(table.sort_values("level"))[:, 0].tolist() == positions


@pytest.mark.parametrize("frequency", ["h", "15min", "D", "B", "W", "MS", "ME", "QE", "YS"])
@pytest.mark.parametrize("zone", [None, "UTC"])
def test_a_calendar_carries_on_a_regular_table_with_gaps(frequency, zone):
    times = pd.Series(pd.date_range("2019-12-25", periods=60, freq=frequency, tz=zone))
    kept = np.delete(np.arange(50), [7, 20, 21])
    calendar = Calendar.like(times[kept], 0 * kept, 0 * kept)
    assert calendar.ticks(times).tolist() == list(range(60))
    assert list(calendar.later(times[[49] * 10], np.arange(1, 11))) == list(times[50:])


def test_staggered_sensors_share_steps():
    times, place = (
        pd.Series(np.add.outer(600.0 * np.arange(40), np.arange(9)).ravel()),
        np.tile(np.arange(9), 40),
    )
    calendar = Calendar.like(times, 0 * place, place)
    assert calendar.ticks(times).tolist() == np.arange(40).repeat(9).tolist()


def test_later_tables_are_merged_in_and_read_as_the_first_was():
    days = pd.date_range("2024-01-01", periods=40)
    table = pd.DataFrame({"day": days.strftime("%d/%m/%Y"), "a": range(40), "b": range(40)})
    history = History.of(table, Layout(time="day", y="a,b"))
    corrected = pd.DataFrame({"day": ["02/01/2024", "10/02/2024"], "a": [-1, 40], "b": [None, 40]})
    merged = history.updated(corrected).readings
    assert merged["a"].tolist() == [0, -1, *range(2, 41)]
    assert merged["b"].tolist() == list(range(41))
    assert len(history.updated(table.drop(index=5)).readings) == 39
