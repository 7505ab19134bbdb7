"""Inputs, holidays, and the rows that a model is asked for."""

import numpy as np
import pandas as pd
import pytest

from data_pipelines.tables import storage
from data_pipelines.tables.history import History
from data_pipelines.tables.layout import Layout
from snp_tf.support.errors import UserError

NAN = np.nan
SHOPS = """day,x,level,promo,sky,heat
2024-07-02,1,10,yes,sun,20.5
2024-07-02,2,11,no,rain,
2024-07-03,1,12,no,sun,22
2024-07-04,1,,TRUE,rain,
"""
LAYOUT = {"known": "promo,sky", "observed": "heat", "holidays": "US"}


def test_inputs_are_encoded_and_future_rows_are_no_readings(read, tmp_path):
    storage.save(read(SHOPS, **LAYOUT), tmp_path)
    history = storage.load(tmp_path)
    assert history.input_names == ["promo", "sky=rain", "sky=sun", "heat", "holiday"]
    assert history.known_ahead.tolist() == [True, True, True, False, True]
    np.testing.assert_equal(
        history.inputs, [[1, 0, 1, 20.5, 0], [0, 1, 0, NAN, 0], [0, 0, 1, 22, 0]]
    )
    assert list(history.last_times) == [pd.Timestamp("2024-07-03")]
    ahead = history.inputs_at(np.array([[0, 1, -1]]), np.array([[2.0], [3.0]]))
    np.testing.assert_equal(ahead[0], [[1, 1, 0, NAN, 1], *[[NAN] * 4 + [1]] * 2])
    np.testing.assert_equal(ahead[1], [[NAN] * 4 + [0]] * 3)


def test_an_update_may_bring_inputs_alone_and_new_labels(read, cells_of):
    history, changes = read(SHOPS, **LAYOUT).updated(
        cells_of("day,x,sky\n2024-07-04,1,Snow\n2024-07-05,1,SUN\n")
    )
    assert (changes.added, changes.inputs, changes.earliest_input_tick) == (0, 2, 2)
    assert "the new labels 'Snow' are stored" in changes.summary()
    np.testing.assert_equal(
        history.inputs_at(0, np.array([2.0, 3]))[:, :3], [[1, 0, 0], [NAN, 0, 1]]
    )
    with pytest.raises(UserError, match="Row 2, column 'heat': 'hot' is not a number"):
        history.updated(cells_of("day,x,heat\n2024-07-04,1,hot\n"))


def test_a_wide_tables_inputs_are_shared_by_its_places(read):
    text = "day,shop,1,2,price\n1,a,5,6,0.5\n1,b,7,,2\n2,a,8,9,1.5\n3,a,,,4\n3,c,,,9\n"
    history = read(text, y="", series="shop", known="price")
    assert history.arrays.y[:, 0].tolist() == [5, 6, 8, 9, 7]
    assert history.inputs[:, 0].tolist() == [0.5, 0.5, 1.5, 1.5, 2]
    assert "Left out the inputs in 1 rows" in history.summary()
    wanted = history.locate(pd.DataFrame({"day": 3, "shop": "a", "x": [2, 1.5]}))
    assert wanted.inputs[:, 0].tolist() == [4, 4]


def test_holidays_are_those_of_the_region_on_the_local_date():
    hours = pd.date_range("2024-01-05", periods=72, freq="h", tz="Europe/Berlin")
    series = pd.Series(range(72), hours)
    bavaria, germany = (History.of(series, Layout(holidays=code)) for code in ("de-by", "DE"))
    assert bavaria.inputs[:, 0].tolist() == [0] * 24 + [1] * 24 + [0] * 24
    assert not germany.inputs.any()
    later = pd.DatetimeIndex(["2031-10-03", "2031-10-04"], tz="Europe/Berlin")
    assert germany.inputs_at(-1, germany.calendar.ticks(later))[:, 0].tolist() == [1, 0]
    with pytest.raises(UserError, match="no holidays for 'DE-XX'"):
        History.of(series, Layout(holidays="DE-XX"))
    with pytest.raises(UserError, match="Holidays need dates"):
        History.of(series.reset_index(drop=True), Layout(holidays="DE"))


def test_wanted_rows_get_ids_ticks_coordinates_and_inputs(read):
    history = read(SHOPS, **LAYOUT)
    rows = {
        "Day": ["2024-07-04", "2024-07-04", "2024-07-09"],
        "x": [2, 1, 7.5],
        "sky": [None, "sun", "rain"],
    }
    wanted = history.locate(pd.DataFrame(rows, [9, 9, 4]))
    assert (wanted.place.tolist(), wanted.series.tolist()) == ([1, 0, -1], [0, 0, 0])
    assert (wanted.ticks.tolist(), wanted.coordinates.tolist()) == ([2, 2, 7], [[2], [1], [7.5]])
    np.testing.assert_equal(wanted.inputs[:, :3], [[NAN, NAN, NAN], [1, 0, 1], [NAN, 1, 0]])
    assert wanted.keys.index.tolist() == wanted.times.index.tolist() == [9, 9, 4]
    with pytest.raises(UserError, match="is a name without readings"):
        read(SHOPS, places="names").locate(pd.DataFrame(rows))


def test_a_category_is_one_however_it_is_typed(read):
    skies = ["rain", "Rain.", "RAIN", "rain", "gr\u00eale", "gre\u0302le", "gr\u00eale"]
    rows = "".join(f"{day},1,{day},{sky}\n" for day, sky in enumerate(skies))
    history = read(f"day,x,level,sky\n{rows}", known="sky")
    assert history.input_names == ["sky=rain", "sky=gr\u00eale"]
    assert history.inputs.tolist() == [[1, 0]] * 4 + [[0, 1]] * 3


def test_numbers_from_python_are_not_read_with_the_tables_decimal_comma(read):
    history = read("day;x;level\n1;0,5;1\n2;0,5;2\n")
    for x in ([7.125], ["7.125"]):
        assert history.read_places(pd.DataFrame({"x": x}, dtype=object))["x"].tolist() == [7.125]
    row = pd.DataFrame({"day": [3], "x": 0.5, "level": 1.125}, dtype=object)
    assert history.updated(row)[1].readings.y.tolist() == [[1.125]]


@pytest.mark.filterwarnings("error")
def test_a_series_with_only_inputs_has_no_last_time(read):
    history = read(SHOPS + "2024-07-04,3,,no,sun,\n", x="", series="x", known="promo")
    assert history.has_readings.tolist() == [True, True, False]
    np.testing.assert_equal(history.last_ticks, [1, 0, NAN])
    assert history.last_times.isna().tolist() == [False, False, True]


def test_none_is_a_category_and_an_empty_cell_is_not(read):
    history = read("day,x,level,deal\n1,1,1,None\n2,1,2,flyer\n3,1,3,\n", known="deal")
    np.testing.assert_equal(history.inputs, [[1, 0], [0, 1], [NAN, NAN]])
