"""The default model, on small tables whose right forecasts are known."""

import json

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from data_pipelines.tables.history import History
from data_pipelines.tables.layout import Layout
from export import saved_model
from trainers import forecast
from trainers.forecasting import Forecaster, engines, kalman, seasonal
from trainers.forecasting.seasonal.tuning import purged_folds

slow = pytest.mark.slow
HOURS, STEP = pd.date_range("2024-01-01", periods=2400, freq="h"), np.arange(2400)
NOISE = np.random.default_rng(1).normal(size=2400)


def fitted(t, y, horizon=0, **columns):
    roles = {role: role for role in columns}
    table = pd.DataFrame({"t": t, "y": y, **columns})
    return Forecaster.fit(table, time="t", y="y", horizon=horizon, **roles)


def rmse(forecast, truth):
    return np.sqrt(np.mean((forecast["mean"].to_numpy() - np.asarray(truth)) ** 2))


def never_negative(forecast):
    return (forecast.filter(regex="mean|^q") >= 0).all(axis=None)


def test_only_scattered_readings_go_to_the_kalman_model():
    def engine(t, x):
        table = pd.DataFrame({"t": t, "x": x, "y": NOISE[:600]})
        return engines.choose(History.of(table, Layout(time="t", x="x", y="y")))

    step, place = np.divmod(STEP[:600], 3)
    assert engine(step, place) is engine(step + place / 4, place) is seasonal
    assert engine(step, NOISE[600:1200]) is kalman
    assert engine(np.random.default_rng(0).exponential(1, 600).cumsum(), 0) is kalman


def test_held_out_examples_share_no_time_with_those_trained_on():
    rng = np.random.default_rng(0)
    origin = rng.integers(200, size=3000)
    target = origin + rng.integers(1, 30, 3000)
    training, held_out = purged_folds(origin, target, 4)
    for trained, held in zip(training, held_out, strict=True):
        spans = [
            {t for i in rows for t in range(origin[i] + 1, target[i] + 1)}
            for rows in (trained, held)
        ]
        assert len(trained) > len(held) > 100
        assert not spans[0] & spans[1]


def test_growth_and_its_season_are_carried_on():
    def level(i):
        return (100 + 2.5 * i) * (1 + 0.2 * np.sin(i * np.pi / 6))

    months = pd.date_range("2010", periods=144, freq="MS")
    model = fitted(months, level(STEP[:144]) + 5 * NOISE[:144])
    assert rmse(model.forecast(15), level(STEP[144:159])) < 12
    assert "12 steps (a year)" in model.describe()


def test_three_years_of_months_give_their_cycle():
    months = pd.date_range("2021-01-31", periods=54, freq="ME")
    truth = 100 + 40 * np.sin(months.month.to_numpy() / 6 * np.pi)
    assert rmse(fitted(months[:42], truth[:42] + 2 * NOISE[:42]).forecast(12), truth[42:]) < 3


@slow
def test_rush_hours_are_forecast_a_week_ahead():
    def traffic(t):
        return 100 * (t.day_of_week < 5) * t.hour.isin([8, 17]) + 5

    result = fitted(HOURS, traffic(HOURS) + NOISE, 168).forecast(168)
    assert rmse(result, traffic(pd.DatetimeIndex(result["valid_time"]))) < 1


@slow
def test_a_fading_wave_is_followed():
    def wave(i):
        return (5 - i / 600) * np.sin(i * np.pi / 12)

    assert (
        rmse(fitted(HOURS, wave(STEP) + 0.1 * NOISE, 24).forecast(24), wave(2400 + STEP[:24])) < 0.1
    )


@slow
def test_each_series_keeps_its_own_phase():
    def wave(i, series):
        return 50 + 10 * np.sin(i * np.pi / 12 + series * np.pi / 2)

    series, i = np.divmod(STEP, 600)
    result = fitted(HOURS[i], wave(i, series) + NOISE, 24, series=series).forecast(24)
    assert rmse(result, wave(599 + result["lead"], result["series"].astype(int))) < 0.7


@slow
def test_hundreds_of_places_keep_their_own_levels():
    rng = np.random.default_rng(0)
    levels, (step, place) = rng.uniform(0, 100, 200), np.divmod(np.arange(12_000), 200)
    result = fitted(HOURS[step], levels[place] + rng.normal(size=12_000), x=place).forecast(7)
    assert rmse(result, levels[result["x"].astype(int)]) < 0.4


@slow
def test_rates_over_five_orders_of_magnitude_do_not_explode():
    place, step = np.divmod(STEP, 100)
    failing = (place >= 22) & (np.random.default_rng(0).random(2400) > 0.7)
    result = fitted(step, np.exp(place / 2 - 11 + 0.05 * NOISE) * ~failing, 20, x=place).forecast(
        20
    )
    assert result["mean"].max() < 2
    steady = result[result["x"] < 22]
    np.testing.assert_allclose(steady["mean"], np.exp(steady["x"] / 2 - 11), rtol=0.1)


@slow
def test_rain_is_never_negative_and_has_its_mean():
    rng = np.random.default_rng(0)
    # One spell in 14 is wet, so that each part of the table has the same climate.
    wet = rng.permuted(np.tile(np.arange(14) == 0, (43, 1)), axis=1).repeat(4)[:2400]
    rain = wet * rng.exponential(1, 2400)
    result = fitted(HOURS, rain, 24).forecast(24)
    assert never_negative(result)
    assert result["mean"][6:].mean() == pytest.approx(rain.mean(), rel=0.4)


@slow
def test_a_shop_that_is_closed_at_weekends_sells_nothing_then():
    days = pd.date_range("2023-01-01", periods=400)
    sales = np.random.default_rng(0).poisson(50, 400) * (days.day_of_week < 5)
    result = fitted(days, sales).forecast(14)
    assert never_negative(result)
    assert rmse(result, 50 * (result["valid_time"].dt.day_of_week < 5)) < 3


@slow
def test_opening_hours_skip_the_weekend():
    def visitors(hour):
        return 50 + 30 * np.exp(-((hour - 13) ** 2) / 4)

    t = HOURS[(HOURS.hour >= 9) & (HOURS.hour <= 17) & (HOURS.day_of_week < 5)][:414]
    result = fitted(t[:405], visitors(t.hour[:405]) + 3 * NOISE[:405], 9).forecast(9)
    assert result["valid_time"].tolist() == t[405:].tolist()
    assert rmse(result, visitors(np.arange(9, 18))) < 2


@slow
def test_step_numbers_show_their_cycle():
    model = fitted(STEP[:700], STEP[:700] % 24 + 0.1 * NOISE[:700])
    assert rmse(model.forecast(24), STEP[700:724] % 24) < 0.2


@slow
def test_a_wild_reading_is_flagged_and_ignored_but_a_lasting_shift_is_followed():
    truth = 1000 + 400 * np.sin(STEP * np.pi / 12)
    y = truth + 30 * NOISE
    model = fitted(HOURS[:600], np.where(STEP == 597, 350_000, y)[:600])
    assert rmse(model.forecast(6), truth[600:606]) < 30
    assert model.anomalies().query("flagged")["t"].tolist() == [HOURS[597]]
    model.update(pd.DataFrame({"t": HOURS[600:601], "y": 90_000}))
    assert rmse(model.forecast(6), truth[601:607]) < 30
    model.update(pd.DataFrame({"t": HOURS[600:606], "y": y[600:606] + 3000}))
    assert rmse(model.forecast(6), truth[606:612] + 3000) < 100


@slow
def test_a_column_that_leads_another_informs_it():
    cause = NOISE[:1003].cumsum()
    table = pd.DataFrame({"t": STEP[:1000], "y": cause[:-3], "u": cause[3:]})
    model = Forecaster.fit(table[:900], time="t", y="y", observed="u")
    errors = []
    for step in range(900, 990, 3):
        model.update(table[step - 3 : step])
        errors.append(rmse(model.forecast(2), cause[step : step + 2]))
    # Its own past alone leaves an error of about 1.
    assert np.mean(errors) < 0.4


def lakes():
    """Two series at four depths. The pump, which is known ahead, warms them all."""
    rng = np.random.default_rng(0)
    days = pd.date_range("2024-01-01", periods=90).delete([30, 31])
    table = pd.MultiIndex.from_product([["a", "b"], days, [1.0, 2, 3, 5]]).to_frame(False)
    table.columns = ["lake", "day", "depth"]
    table["pump"] = table["day"].map(dict(zip(days, rng.integers(2, size=88), strict=True)))
    phase = table["day"].dt.dayofyear / 5 + table["depth"] / 4 + (table["lake"] == "a")
    table["heat"] = (5 * np.sin(phase) + 4 * table["pump"] + rng.normal(0, 0.05, len(table))).round(
        2
    )
    table["salt"] = np.exp(rng.normal(0, 0.8, len(table))).round(3)
    table.loc[rng.random(len(table)) < 0.1, "salt"] = np.nan
    return table


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A run of the command, and then its update with a new depth. Two days have only the pump."""
    folder, table = tmp_path_factory.mktemp("seasonal"), lakes()
    table.loc[table["day"] > "2024-03-28", ["heat", "salt"]] = np.nan
    table.to_csv(folder / "lakes.csv", index=False)
    table.query("depth == 5").assign(depth=6.0)[-40:].to_csv(folder / "new.csv", index=False)
    roles = ["--time=day", "--x=depth", "--y=heat,salt", "--series=lake", "--known=pump"]
    for name in ("lakes", "new"):
        forecast.main(
            [f"--table={folder}/{name}.csv", f"--workdir={folder}/run", "--horizon=2", *roles]
        )
    return folder


@slow
def test_a_known_input_and_a_new_place_are_forecast(folder):
    wanted = lakes().query("'2024-03-28' < day < '2024-03-30' and depth == 3")
    model = Forecaster.load(folder / "run")
    off, on = (model.predict(wanted.assign(pump=pump))["heat_mean"] for pump in (0, 1))
    np.testing.assert_allclose(on - off, 4, atol=1)
    np.testing.assert_allclose(off + 4 * wanted["pump"], wanted["heat"], atol=1.2)
    between = model.predict(wanted.assign(depth=2.5))["heat_mean"]
    assert abs(between - wanted["heat"]).max() < 1.2


@slow
def test_later_values_change_no_earlier_forecast(folder):
    model, table = Forecaster.load(folder / "run"), lakes()
    wanted = table.query("'2024-01-25' < day < '2024-03-01'").assign(
        depth=lambda t: t["depth"] % 3 + 1.5 * (t["depth"] > 4)
    )
    wanted = pd.concat([wanted, wanted[:1].assign(day=pd.Timestamp("2024-02-01"))])
    before, later = model.predict(wanted), model.forecast(1)
    model.update(
        table.query("'2024-03-01' <= day <= '2024-03-28'").assign(heat=lambda t: -50 * t["heat"])
    )
    np.testing.assert_allclose(model.predict(wanted), before, rtol=1e-4, atol=1e-4)
    assert not np.allclose(model.forecast(1)["heat_mean"], later["heat_mean"], rtol=0.1)


@slow
def test_the_export_gives_the_numbers_of_forecast_csv(folder):
    saved_model.main([f"--workdir={folder}/run", f"--output={folder}/export"])
    described = json.loads((folder / "export/1/assets.extra/table.json").read_text())
    assert described["notes"]["inputs_in_x"] == ["pump"]
    table = pd.concat([pd.read_csv(folder / f"{name}.csv") for name in ("lakes", "new")])
    table, calendar = table.query("lake == 'b'"), described["calendar"]
    signatures = tf.saved_model.load(str(folder / "export/1")).signatures
    state, results = signatures["start"](seed=tf.zeros([1, 2], tf.int32))["state"], []
    for day, rows in table.groupby("day"):
        x, y = (
            tf.constant(rows[names].to_numpy("f")[None])
            for names in (["depth", "pump"], ["heat", "salt"])
        )
        tick = (pd.Timestamp(day).timestamp() - calendar["origin"]) / calendar["step"]
        step = {"context_x": x, "context_y": y, "context_count": tf.constant([len(rows)])}
        state = signatures["step"](state=state, action=tf.constant([[tick]]), **step)["state"]
        if day > "2024-03-28":
            between = tf.concat([x, x[:, :1] + [[[3, 0]]]], 1)
            shown = signatures["render"](state=state, query_x=between)
            results.append(np.concatenate([shown["mean"][0, ..., None], shown["quantiles"][0]], -1))
    results = np.reshape(results, (2, 6, -1))
    written = (
        pd.read_csv(folder / "run/forecast.csv").query("lake == 'b'").filter(regex="^(heat|salt)_")
    )
    np.testing.assert_allclose(results[:, :5].reshape(10, -1), written, rtol=1e-3, atol=1e-3)
    wanted = table.query("day > '2024-03-28' and depth == 1").assign(depth=4.0)
    np.testing.assert_allclose(
        results[:, 5], Forecaster.load(folder / "run").predict(wanted), 1e-3, 1e-3
    )
