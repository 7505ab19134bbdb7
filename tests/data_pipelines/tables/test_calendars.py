"""Ticks, zones and opening hours."""

import numpy as np
import pandas as pd
import pytest

from data_pipelines.tables.history import History
from data_pipelines.tables.layout import Layout
from snp_tf.support.errors import UserError

HOURS = pd.date_range("2024-01-01", periods=24 * 70, freq="h")
SHOP = HOURS[(HOURS.hour >= 9) & (HOURS.hour <= 17) & (HOURS.day_of_week < 5)]


def table_of(times):
    return pd.DataFrame({"t": times, "y": np.arange(len(times), dtype=float)})


def history_of(times, **layout):
    return History.of(table_of(times), Layout(time="t", y="y", **layout))


def following(history, count):
    return history.calendar.later(history.last_times.repeat(count), np.arange(1, count + 1))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("frequency", ["h", "15min", "D", "B", "W", "MS", "ME", "QE", "YS"])
@pytest.mark.parametrize("zone", [None, "UTC", "Europe/Berlin", "America/New_York"])
@pytest.mark.parametrize("clock", ["00:00", "16:00"])
def test_a_calendar_carries_on_a_regular_table_with_gaps(frequency, zone, clock):
    times = pd.date_range(f"2020-02-20 {clock}", periods=60, freq=frequency).tz_localize(zone)
    history = history_of(times[:50].delete([7, 20, 21]))
    assert history.calendar.ticks(times).tolist() == list(range(60))
    for found in (following(history, 10), history.calendar.times(np.arange(50, 60))):
        assert list(map(str, found)) == list(map(str, times[50:]))


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Europe/London", "America/Halifax"])
def test_written_offsets_count_in_local_time_and_are_kept(zone):
    months = pd.date_range("2015", periods=72, freq="MS", tz=zone)
    history = history_of([month.isoformat() for month in months[:60]])
    assert history.arrays.ticks.tolist() == list(range(60))
    assert list(map(str, following(history, 12))) == list(map(str, months[60:]))


def test_summers_midnight_keeps_its_day_in_a_table_that_began_in_winter():
    days = pd.date_range("2024-02-01", periods=60, freq="B", tz="Europe/Berlin")
    written = [day.isoformat() for day in days]
    history = history_of(written[:20]).updated(table_of(written))[0]
    assert history.arrays.ticks.tolist() == list(range(60))


def test_steps_that_keep_to_utc_count_in_utc():
    times = pd.date_range("2024-03-20", periods=200, freq="3h", tz="UTC").tz_convert(
        "Europe/Berlin"
    )
    assert history_of(times).arrays.ticks.tolist() == list(range(200))


@pytest.mark.parametrize("frequency", ["h", "15min"])
@pytest.mark.parametrize("start", ["2024-03-29", "2024-10-25"])
@pytest.mark.parametrize("order", [1, -1])
def test_local_times_keep_every_reading_and_the_daily_cycle(frequency, start, order):
    times = pd.date_range(start, periods=400, freq=frequency, tz="Europe/Berlin")
    table = table_of(times.tz_localize(None).astype(str))[::order]
    history = History.of(table, Layout(time="t", y="y", timezone="Europe/Berlin"))
    assert history.readings["t"].tolist() == list(times)
    assert history.arrays.y[:, 0].tolist() == list(range(400))
    ticks, day = history.arrays.ticks, history.calendar.cycles()["day"]
    assert (np.diff(ticks) >= 0).all()
    assert set(ticks[(times.hour == 12) & (times.minute == 0)] % day) == {day / 2}
    assert list(following(history_of(times[:20]), 380)) == list(times[20:])


def test_local_times_in_doubt_are_refused():
    history = history_of(
        pd.date_range(end="2024-10-27 02:00", periods=20, freq="h"), timezone="CET"
    )
    with pytest.raises(UserError, match="showed 2024-10-27 02:00 twice"):
        history.updated(table_of(["2024-10-27 02:00"]))
    assert history.updated(table_of(["2024-10-27 02:00+01:00"]))[1].added == 1
    with pytest.raises(UserError, match=r"Row 0.*skipped by the clocks"):
        history.updated(table_of(["2025-03-30 02:00"]))
    with pytest.raises(UserError, match="no time zone 'Berlin'"):
        history_of(HOURS, timezone="Berlin")
    with pytest.raises(UserError, match="Give their --timezone"):
        history_of(HOURS.tz_localize("UTC")).updated(table_of(HOURS))


def test_staggered_sensors_share_steps():
    table = table_of(np.add.outer(600.0 * np.arange(40), np.arange(9)).ravel())
    history = History.of(table.assign(x=list(range(9)) * 40), Layout(time="t", x="x", y="y"))
    assert history.arrays.ticks.tolist() == np.arange(40).repeat(9).tolist()


@pytest.mark.parametrize(
    ("times", "cycles"),
    [
        (SHOP, {"day": 9, "week": 45}),
        (SHOP.tz_localize("America/New_York") + pd.DateOffset(weeks=7), {"day": 9, "week": 45}),
        (HOURS[(HOURS.hour >= 22) | (HOURS.hour < 4)], {"day": 6, "week": 42}),
        (SHOP.union(HOURS[(HOURS.day_of_week == 5) & HOURS.hour.isin([9, 10])]), {"week": 47}),
        (HOURS[(HOURS.hour == 0) & (HOURS.day_of_week < 6)], {"week": 6}),
    ],
)
def test_only_open_steps_count(times, cycles):
    known = len(times) * 2 // 3
    history = history_of(times[:known].delete([7, 20, 21]))
    assert history.calendar.ticks(times).tolist() == list(range(len(times)))
    assert list(following(history, len(times) - known)) == list(times[known:])
    assert list(history.calendar.times(np.arange(len(times)))) == list(times)
    assert history.calendar.cycles() == pytest.approx(
        cycles | {"year": cycles["week"] * 365.25 / 7}
    )


def test_a_rare_reading_outside_opening_hours_is_kept():
    early, late = pd.to_datetime(["2024-01-01 03:00", "2024-01-27 11:00"])
    history, changes = history_of(SHOP[:180].insert(0, early)).updated(table_of([late]))
    assert "1 times in closed hours" in changes.summary()
    assert (
        "closed"
        not in history.updated(table_of(SHOP))[1].summary()
        + history.updated(table_of([late]))[1].summary()
    )
    assert "counting only Mon Tue Wed Thu Fri 09:00-17:00" in history.summary()
    assert history.readings["t"].tolist() == [early, *SHOP[:180], late]
    assert history.arrays.ticks.tolist() == [0.5, *range(1, 181), 180.5]
    assert list(following(history, 9)) == list(SHOP[180:189])


@pytest.mark.parametrize("days", [5, 15, 22, 30, 70])
@pytest.mark.parametrize("share", [0.1, 0.3, 0.6])
def test_random_gaps_are_no_opening_hours(days, share):
    for seed in range(3):
        kept = np.random.default_rng(seed).random(24 * days) > share
        assert history_of(HOURS[: 24 * days][kept]).calendar.opening is None


@pytest.mark.parametrize(
    ("frequency", "cycles"),
    [
        ("h", {"day": 24, "week": 168, "year": 8766}),
        ("D", {"week": 7, "year": 365.25}),
        ("B", {"week": 5, "year": 260.89}),
        ("W", {"year": 365.25 / 7}),
        ("QS", {"year": 4}),
        ("YS", {}),
    ],
)
def test_cycles_are_those_that_the_step_resolves(frequency, cycles):
    history = history_of(pd.date_range("2024", periods=12, freq=frequency))
    assert history.calendar.cycles() == pytest.approx(cycles)


def test_a_weekends_reading_among_weekdays_is_kept_and_reported():
    history = history_of(pd.bdate_range("2024-01-01", periods=20))
    history, changes = history.updated(table_of(["2024-01-27", "2024-01-29"]))
    assert history.arrays.ticks[-3:].tolist() == [19, 20, 20]
    assert "1 times at weekends count as Monday" in changes.summary()


def test_milliseconds_do_not_drift():
    times = pd.date_range("2024", periods=20_000, freq="ms")
    assert history_of(times).arrays.ticks.tolist() == list(range(20_000))
