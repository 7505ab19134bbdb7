import numpy as np
import pytest

from trainers.forecasting.periods import find_periods

HOURLY = {"day": 24, "week": 168, "year": 8766}
DAILY = {"week": 7, "year": 365.25}


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def wave(steps, period):
    return np.sin(2 * np.pi * np.arange(steps) / period)


def periods(y, candidates=None):
    return find_periods([y.reshape(len(y), -1, 1)], candidates or {})


@pytest.mark.parametrize(
    ("steps", "names"),
    [(29, []), (30, ["day"]), (210, ["day", "week"]), (11_000, ["day", "week", "year"])],
)
def test_the_calendars_cycles_stay_if_the_history_holds_them(steps, names):
    assert list(periods(noise(steps), HOURLY).items()) == [(name, HOURLY[name]) for name in names]


@pytest.mark.parametrize("period", [2, 5, 10, 24, 60])
@pytest.mark.parametrize("shape", ["sawtooth", "spike", "any"])
def test_a_cycle_is_found_and_its_harmonics_are_not(shape, period):
    profile = {
        "sawtooth": np.arange(period),
        "spike": 10.0 * (np.arange(period) == 1),
        "any": 5 * noise(period, seed=period),
    }[shape]
    y = np.resize(profile, 700) + 0.1 * noise(700)
    assert periods(y) == {f"{period} steps": period}


def test_a_cycle_is_found_through_a_trend_a_walk_gaps_and_a_wild_reading():
    y = 3 * wave(600, 24) + 0.1 * np.arange(600) + 0.3 * noise(600, seed=1).cumsum() + noise(600)
    y[noise(600, seed=2) > 1], y[200:260], y[400] = np.nan, np.nan, 1e9
    assert periods(y) == {"24 steps": 24}


@pytest.mark.parametrize("steps", [30, 100, 1000])
def test_noise_walks_trends_shifts_and_spikes_have_no_cycle(steps):
    time = np.arange(steps)
    for seed in range(4):
        white = noise(steps, seed=seed)
        for y in (
            white,
            white.cumsum(),
            white.cumsum().cumsum(),
            white[:, None].cumsum(0) + 0.1 * noise(steps, 5),
            np.exp(5 * time / steps) + white,
            white + 20 * (time > steps / 3),
            white + 1e6 * (time == steps // 2),
        ):
            assert periods(y) == {}


def test_a_day_and_a_week_are_found_in_step_numbers():
    hour, day = np.arange(2400) % 24, np.arange(2400) // 24 % 7
    y = 100 * (day < 5) * np.isin(hour, [8, 17]) + noise(2400)
    assert periods(y) == {"24 steps": 24, "168 steps": 168}
    assert periods(y, HOURLY) == {"day": 24, "week": 168}


def test_two_unrelated_cycles_stay_apart():
    y = wave(2000, 7) + wave(2000, 30) + 0.3 * noise(2000)
    assert periods(y) == {"7 steps": 7, "30 steps": 30}


def test_tides_keep_their_fraction_of_a_step():
    y = wave(3000, 12.42) + 0.4 * wave(3000, 12) + 0.1 * noise(3000)
    tide, *others = periods(y, HOURLY).values()
    assert tide == pytest.approx(12.42, abs=0.01)
    assert others == [24, 168]


def test_a_cycle_of_wandering_length_is_found_once():
    phase = (1 / 11 + 0.02 * noise(300, seed=3)).cumsum()
    y = (80 + 20 * wave(300, 1000)) * np.sin(np.pi * phase) ** 2 + 10 * noise(300)
    assert list(periods(y).values()) == [pytest.approx(11, abs=0.5)]


def test_a_found_cycle_displaces_only_a_calendar_cycle_that_explains_nothing():
    y = wave(4000, 24) + wave(4000, 250) + 0.3 * noise(4000)
    assert list(periods(y, HOURLY)) == ["day", "250 steps"]
    assert list(periods(y + wave(4000, 168), HOURLY)) == ["day", "week", "250 steps"]


@pytest.mark.parametrize("days", [5, 10])
def test_a_rota_is_not_taken_for_a_harmonic_of_the_year(days):
    y = 5.0 * (np.arange(800) % days < 2) + noise(800)
    assert periods(y, DAILY)[f"{days} steps"] == days


def test_a_yearly_spike_is_left_to_the_calendar():
    y = 30.0 * (np.arange(520) % 52.18 < 1) + noise(520)
    assert periods(y, {"year": 52.18}) == {"year": 52.18}


def test_places_count_alike_whatever_their_size_and_series_whatever_their_length():
    def series(steps):
        y = 1e-6 * (wave(steps, 12)[:, None] + noise(steps, 12, seed=steps))
        y[:, 0], y[:, 1], y[:, 2] = 1e9 * noise(steps), 7, np.nan
        return y[..., None]

    assert find_periods([series(120), series(96), series(3)], {}) == {"12 steps": 12}


@pytest.mark.parametrize("y", [np.full(100, np.nan), np.ones(100), np.arange(100.0)])
def test_a_table_without_variation_keeps_the_calendar(y):
    assert periods(y, DAILY) == {"week": 7}
