"""Updates merge, are read as the first table was, and remove only when told to."""

import numpy as np
import pandas as pd
import pytest

from data_pipelines.tables import storage
from data_pipelines.tables.history import History
from data_pipelines.tables.layout import Layout
from snp_tf.support.errors import UserError

DAYS = pd.date_range("2024-01-01", periods=120)
LAYOUT = Layout(time="day", x="station", y="a,b")


def stations(names="ABC", days=DAYS):
    table = pd.MultiIndex.from_product([days, list(names)]).to_frame(False, ["day", "station"])
    return table.assign(a=np.arange(len(table), dtype=float), b=-1.0 * np.arange(len(table)))


def as_dictionary(table, keys):
    cells = table.melt(keys, [name for name in "ab" if name in table]).dropna()
    return {tuple(key): value for *key, value in cells.itertuples(index=False)}


@pytest.fixture(scope="module")
def history():
    return History.of(stations(), LAYOUT)


@pytest.mark.parametrize(
    ("table", "said"),
    [
        (stations().query("station == 'B'"), "0 added, 0 changed, 0 removed."),
        (stations("D"), "240 added, 0 changed, 0 removed. New places: 1."),
        (stations().iloc[[0, -1]].assign(a=0.5), "0 added, 2 changed, 0 removed."),
        (stations().assign(a=0.5, b=np.nan), "0 added, 360 changed, 0 removed."),
        (stations().drop(columns="a"), "0 added, 0 changed, 0 removed."),
    ],
)
def test_an_update_merges(history, table, said):
    keys, (updated, changes) = ["day", "station"], history.updated(table)
    expected = as_dictionary(stations(), keys) | as_dictionary(table, keys)
    assert as_dictionary(updated.readings, keys) == expected
    assert changes.summary() == f"Readings: {said}"


@pytest.mark.parametrize("seed", range(4))
def test_random_updates_always_equal_a_dictionary(seed, tmp_path):
    rng, keys = np.random.default_rng(seed), ["farm", "day", "depth"]

    def draw(count, days, places):
        table = pd.DataFrame(
            {
                "farm": rng.choice(list("mkzb")[: 1 + places // 3], count),
                "day": DAYS[rng.integers(0, days, count)],
                "depth": 0.1 * rng.permutation(20)[:places][rng.integers(0, places, count)],
                **{y: rng.choice([1, 2, 123456789.1, np.nan], count) for y in "ab"},
            }
        )
        return table.drop_duplicates(keys).dropna(subset=["a", "b"], how="all")

    first = draw(200, 20, 3)
    history = History.of(first, Layout(time="day", x="depth", y="a,b", series="farm"))
    expected = as_dictionary(first, keys)
    for turn in range(25):
        action = rng.choice(["merge", "remove", "replace"], p=[0.75, 0.2, 0.05])
        table = draw(
            200 if action == "replace" else rng.choice([4, 20, 150]), 20 + turn, 3 + turn // 3
        )
        if action == "merge":
            again = history.readings.sample(5, random_state=rng).assign(b=rng.choice([7, np.nan]))
            table = pd.concat([table, again]).drop_duplicates(keys)
            table = pd.concat([table, table[:2]]).drop(columns=["b"] * (turn % 5 == 0))
        before, given, old = expected, as_dictionary(table, keys), history
        if action == "remove":
            expected = {key: value for key, value in before.items() if key not in given}
        else:
            expected = given if action == "replace" else before | given
        table = table.astype(str) if turn % 2 else table
        history, changes = old.updated(table, action == "replace", action == "remove")
        if turn % 6 == 0:
            storage.save(history, tmp_path)
            history = storage.load(tmp_path)

        assert as_dictionary(history.readings, keys) == expected
        assert as_dictionary(old.readings, keys) == before
        added, removed = expected.keys() - before.keys(), before.keys() - expected.keys()
        changed = {key for key in before if expected.get(key, before[key]) != before[key]}
        assert (changes.added, changes.changed, changes.removed) == tuple(
            map(len, (added, changed, removed))
        )
        ticks = [(key[1] - first["day"].min()).days for key in added | changed | removed]
        assert changes.earliest_tick == min(ticks, default=np.inf)
        new = history.places.frame.iloc[changes.readings.place].assign(
            day=history.calendar.times(changes.readings.ticks),
            **dict(zip("ab", changes.readings.y.T, strict=True)),
        )
        assert as_dictionary(new, keys) == {key: expected[key] for key in added}
        assert history.places.frame[: len(old.places)].equals(old.places.frame)
        assert history.places.series[: len(old.places)].tolist() == old.places.series.tolist()
        last = history.readings.groupby(history.arrays.series)["day"].max()
        assert list(history.last_times[last.index]) == last.tolist()


@pytest.mark.parametrize("typo", ["2062-05-01", "2025-05-01", "1924-05-01"])
def test_a_jump_is_questioned_and_can_be_removed(history, typo):
    row = stations("A", [pd.Timestamp(typo)])
    with pytest.raises(UserError, match=f"The time {typo} is .* steps from .*--allow_jump"):
        history.updated(row)
    with pytest.raises(UserError, match=f"The time {typo} is"):
        History.of(pd.concat([stations(), row]), LAYOUT)
    wrong = history.updated(row, allow_jump=True)[0]
    for table, how in [
        (row, "remove"),
        (row[["day", "station"]], "remove"),
        (stations(), "replace"),
    ]:
        mended, changes = wrong.updated(table, **{how: True})
        assert changes.removed == 2
        assert mended.readings.equals(history.readings)
        assert list(mended.last_times) == [DAYS[-1]]


def test_a_long_update_or_a_pause_is_no_jump(history):
    assert (
        history.updated(stations("A", pd.date_range("2024-07-01", periods=2000)))[1].added == 4000
    )


def test_removing_everything_is_refused(history):
    for table, how in [(stations(), "remove"), (stations().drop(columns="b"), "replace")]:
        with pytest.raises(UserError, match="remove every reading"):
            history.updated(table, **{how: True})


def test_a_wide_tables_row_is_removed_by_its_time(read, cells_of):
    history = read("day,A,B\n1,1,2\n2,3,4\n3,5,6\n", x="", y="")
    assert history.updated(cells_of("day\n3\n"), remove=True)[0].arrays.y.ravel().tolist() == [
        1,
        2,
        3,
        4,
    ]


@pytest.mark.parametrize(
    ("first", "layout", "update", "row"),
    [
        ("day;level\n1;1.004,5\n2;3\n", {"x": ""}, "day\tlevel\n3\t1.234\n", [3, 1234]),
        ("day;level\n1;1.004,5\n2;3\n", {"x": ""}, "day,level\n3,1.25\n", [3, 1.25]),
        ("day,level\n1,4.5\n2,3\n", {"x": ""}, "day;level\n3;1,234\n", [3, 1234]),
        ("day,A,B\n1,1,2\n2,3,4\n", {"y": ""}, "DAY,b\n3,5\n", [3, "B", 5]),
        ("day,3 Mo,1 Yr\n1,1,2\n2,3,4\n", {}, "day,3 months\n3,5\n", [3, "3 Mo", 5]),
        (
            "day,x,level\n1,2,1\n2,2,2\n",
            {"x": "", "series": "x"},
            "day,x,level\n3,2.0,5\n",
            ["2", 3, 5],
        ),
        ("day,x,level\n1,007,1\n2,007,2\n", {}, "day,x,level\n3,7,5\n", [3, "007", 5]),
        ("day,x,level\n1,0.3,1\n2,0.3,2\n", {}, f"day,x,level\n3,{0.1 * 3},5\n", [3, 0.3, 5]),
        (
            "day,x,level\n13/01/2024,1,1\n14/01/2024,1,2\n",
            {},
            "day,x,level\n01/02/2024,1,5\n",
            [pd.Timestamp("2024-02-01"), 1, 5],
        ),
    ],
)
def test_an_update_is_read_as_the_first_table_was(
    read, cells_of, tmp_path, first, layout, update, row
):
    storage.save(read(first, **layout), tmp_path)
    history, changes = storage.load(tmp_path).updated(cells_of(update))
    assert history.readings.iloc[-1].tolist() == row
    assert (changes.added, changes.new_places) == (1, 0)


def test_a_respelled_name_is_reported_and_a_doubtful_one_refused(read, cells_of):
    history = read("day,x,level\n1,007,1\n2,07,2\n2,Oslo,3\n")
    assert (
        "Took 'OSLO' for 'Oslo'"
        in history.updated(cells_of("day,x,level\n3,OSLO,5\n"))[1].summary()
    )
    assert history.updated(cells_of("day,x,level\n3,OSLO,5\n3,Oslo,6\n"))[1].new_places == 1
    with pytest.raises(UserError, match="'7' could be '007' or '07'"):
        history.updated(cells_of("day,x,level\n3,7,5\n"))


def test_a_small_update_leaves_the_long_history_where_it_is():
    history = History.of(stations(days=pd.date_range(end="2023-12-31", periods=1000)), LAYOUT)
    [bulk] = history.stored.parts
    for day in DAYS[:40]:
        history = history.updated(stations(days=[day]))[0]
    assert history.stored.parts[0] is bulk
    assert len(history.stored.parts) <= 6
    assert "whole" not in vars(history.stored)


def test_a_new_place_must_be_written_like_the_others(read, cells_of):
    history = read("day,age 5,age 7\n1,1,2\n2,3,4\n")
    assert history.updated(cells_of("day,Age 9,5\n3,1,2\n"))[
        0
    ].places.coordinates.ravel().tolist() == [5, 7, 9]
    with pytest.raises(UserError, match="'height 5' is not a place like the others"):
        history.updated(cells_of("day,height 5\n3,1\n"))
