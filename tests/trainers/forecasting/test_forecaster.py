"""The Forecaster's methods, on an engine whose answers are known."""

import numpy as np
import pandas as pd
import pytest

from snp_tf.support.errors import UserError
from tests.trainers.forecasting.stand_in import fitted, walks
from trainers.forecasting import knots
from trainers.forecasting.forecaster import Forecaster

pytestmark = pytest.mark.usefixtures("engine")


def test_only_a_backtest_trains_a_second_model_which_is_then_kept(engine, tmp_path):
    table = walks(130)
    model = fitted(table[:300], periods=[7, 3.5], horizon=12, seed=4)
    model.save(tmp_path / "alone")
    model.sample(2, 2), model.anomalies()
    [(until, settings)] = engine.FITS
    assert (until, settings.horizon, [*settings.cycles.values()]) == (99, 12, [3.5, 7])

    model = Forecaster.load(tmp_path / "alone")
    scores = model.backtest(3).scores
    assert engine.FITS[1] == (79, settings)
    model.save(tmp_path / "both")
    model = Forecaster.load(tmp_path / "both")
    pd.testing.assert_frame_equal(model.backtest(3).scores, scores)
    assert model.history.notes["trained_until"] == 99

    for days, first in [(117, 80), (118, 100)]:
        model.update(table[: 3 * days])
        assert model.history.arrays.ticks[model.backtest(3).forecasts["row"]].min() == first
    assert len(engine.FITS) == 2


def test_any_quantiles():
    model = fitted(table := walks())
    ahead = model.forecast(np.int64(4), quantiles=[0.975, 0.025, 0.1, 0.1]).query("lead == 4")
    assert [*ahead.columns[4:]] == ["mean", "q02.5", "q10", "q97.5"]
    spread = table.groupby("depth")["heat"].diff().std()
    assert np.allclose(ahead["q97.5"], table["heat"][-3:] + 1.96 * 2 * spread, atol=1e-3)
    predicted = model.predict(table.loc[[40, 7], ["day", "depth"]], quantiles=0.5)
    assert predicted["q50"].equals(table["heat"][[40, 7]])


@pytest.mark.parametrize(
    ("settings", "quantiles", "cause"),
    [
        ({}, [5, 95], "quantiles must lie between"),
        ({}, "median", "quantiles must lie between"),
        ({"periods": "daily"}, 0.5, "periods must be none"),
        ({"periods": 1}, 0.5, "periods must be none"),
    ],
)
def test_bad_levels_and_periods_are_refused(settings, quantiles, cause):
    with pytest.raises(UserError, match=cause):
        fitted(walks(20), **settings).forecast(1, quantiles=quantiles)


def test_known_inputs_come_from_stored_rows_or_from_predict(engine):
    table = walks(42).assign(promo=lambda rows: rows.index % 5, wind=1.0)
    table.loc[120:, ["heat", "wind"]] = table.loc[[124, 30], "promo"] = np.nan
    model = fitted(table, known="promo", observed="wind")
    model.forecast(1)
    assert engine.ASKED[-1].inputs[:, 0].tolist() == [0, 1, 2]
    with pytest.raises(UserError, match="'promo' is missing at 2024-02-11 for depth 1"):
        model.forecast(5)
    with pytest.raises(UserError, match="That place is new"):
        model.forecast(1, at=[0.5])
    rows = table.loc[[30, 124], ["day", "depth"]]
    with pytest.raises(UserError, match="'promo' is missing at 2024-02-11"):
        model.predict(rows)
    model.predict(rows.assign(promo=[None, 9]))
    assert engine.ASKED[-1].inputs[1, 0] == 9


@pytest.mark.parametrize("shared", [0, 0.8])
def test_paths_give_totals_the_spread_of_the_true_process(shared):
    table = walks(400, 6, shared).assign(lake=lambda rows: rows["depth"] % 2)
    model = fitted(table.assign(salt=-table["heat"]), y="heat,salt", series="lake")
    paths, ahead = model.sample(8, paths=600), model.forecast(8)
    assert paths.equals(model.sample(8, paths=600))
    assert paths.query("path == 5").iloc[:, :5].reset_index(drop=True).equals(ahead.iloc[:, :5])
    drawn = paths["heat"].to_numpy().reshape(600, -1)
    assert np.mean(drawn < ahead["heat_q25"].to_numpy()) == pytest.approx(0.25, abs=0.04)
    totals = paths.groupby("path")[["heat", "salt"]].sum()
    variance = sum(n**2 for n in range(1, 9)) * (6 + 30 * shared)
    assert totals["heat"].std() == pytest.approx(variance**0.5, rel=0.25)
    assert totals.corr().iloc[0, 1] < -0.8


def test_paths_keep_their_zeros_and_a_taken_name_gets_an_underscore():
    table = walks(60).assign(lead=lambda rows: 0.5 * (rows.index % 7 == 2))
    paths = fitted(table, y="lead").sample(1, paths=400).query("depth == 1")
    assert paths["lead_"].min() == 0
    assert (paths["lead_"] == 0).mean() == pytest.approx(0.5, abs=0.08)
    with pytest.raises(UserError, match="The paths would have 3,000,000,000 values"):
        fitted(table).sample(1, paths=10**9)


def test_paths_of_counts_are_counts():
    table = walks(60).assign(count=lambda rows: rows["heat"].round())
    whole = fitted(table, y=["heat", "count"]).sample(2, paths=20)[["heat", "count"]] % 1 == 0
    assert whole.all().tolist() == [False, True]


def test_tied_readings_get_standard_normal_scores():
    rng = np.random.default_rng(0)
    y = np.maximum(rng.normal(size=(5000, 1)) - 1, 0)
    quantiles = np.broadcast_to(np.maximum(knots.SCORES - 1, 0), (5000, 1, len(knots.SCORES)))
    scores = knots.drawn_between(*knots.score_range(quantiles, y, np.array([1e-6])), rng)
    assert np.allclose(np.quantile(scores, [0.025, 0.5, 0.975]), [-1.96, 0, 1.96], atol=0.1)


def test_anomalies_are_the_standardised_errors_of_one_step():
    table = walks().assign(salt=lambda rows: rows["heat"].where(rows.index % 3 == 0))
    table.loc[table.eval("depth == 1 and day >= '2024-07-01'"), "heat"] -= 12
    table.loc[table.eval("depth == 2 and day < '2024-01-03'"), "heat"] -= 12
    model = fitted(table, y="heat,salt")
    scored, changes = model.anomalies(), table.groupby("depth")["heat"].diff().dropna()
    heat = scored.query("column == 'heat'")
    assert len(scored) == 199 * 4
    assert np.allclose(heat["score"], changes / changes.std(), atol=1e-3)
    assert np.allclose(heat["reading"] - heat["median"], changes)
    [flagged] = scored.query("flagged").itertuples()
    assert (flagged.day, flagged.depth, flagged.column) == (pd.Timestamp("2024-07-01"), 1, "heat")
    for some in [model.anomalies("2024-07-17"), model.anomalies(latest=6)]:
        pd.testing.assert_frame_equal(some, scored[-8:].reset_index(drop=True))
    assert model.anomalies("2030-01-01").empty
    with pytest.raises(UserError, match="since must be a time like"):
        model.anomalies("07/01/2024")


def test_a_small_count_is_no_anomaly_where_zero_was_certain():
    quantiles, y = np.zeros((3, 1, len(knots.SCORES))), np.array([[0], [1], [9]])
    assert np.clip(0, *knots.score_range(quantiles, y, np.ones(1))).ravel().tolist() == [
        0,
        3.5,
        11.5,
    ]


def test_gaps_are_filled_in_the_tables_own_columns():
    whole = walks(300, shared=0.98).assign(salt=lambda rows: 2000 - rows["heat"])
    whole = pd.concat([whole.assign(lake="a"), whole.query("depth < 2").assign(lake="b")])
    table = whole[whole["day"] != "2024-03-01"].copy()
    table.loc[table.eval("lake == 'a' and depth == 1 and day.dt.month == 5"), "heat"] = np.nan
    filled = fitted(table, y="heat,salt", series="lake").fill_gaps(quantiles=[0.01, 0.99])
    assert [*filled.columns[:5]] == ["lake", "day", "depth", "heat_mean", "heat_q01"]
    both = filled.merge(whole, on=["lake", "day", "depth"], validate="one_to_one")
    assert len(both) == len(filled) == 5 + 31
    may = both[both["day"].dt.month == 5]
    assert may["salt_q01"].equals(may["salt"])
    assert abs(may["heat_mean"] - may["heat"]).max() < 1
    assert both["heat"].between(both["heat_q01"], both["heat_q99"]).mean() > 0.85


def test_an_hour_that_the_clocks_skip_is_no_gap():
    hours = pd.date_range("2024-03-28", periods=200, freq="h", tz="Europe/Berlin")
    series = pd.Series(walks(200, 1)["heat"].to_numpy(), hours)
    model = Forecaster.fit(series.drop(hours[30]))
    assert model.fill_gaps().iloc[:, 0].tolist() == [hours[30]]
    assert model.anomalies("2024-04-05 07:00").iloc[:, 0].tolist() == [*hours[-2:]]
    assert Forecaster.fit(series).fill_gaps().empty
