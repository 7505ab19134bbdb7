"""trainers.forecast, on two series of two readings at five depths."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from export import saved_model
from tests.helpers import assert_close, assert_refused
from trainers import evaluate, forecast
from trainers.forecasting.backtest import Backtest
from trainers.forecasting.forecaster import Forecaster

LAYOUT = {"time": "day", "x": "depth", "y": "heat,<b>salt", "series": "lake", "steps": 20}
DAYS, TRAINED_DAYS = pd.date_range("2024-01-01", periods=100).delete([30, 31, 60]), 77
LAKES = ["=1+1", "<i>$a^$"]


def lakes():
    """Heat is a smooth wave in time and depth. Salt is skewed noise, which persistence chases."""
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([LAKES, DAYS, [1.0, 2, 3, 5, 6]])
    table = index.to_frame(False, ["lake", "day", "depth"])
    phase = table["day"].dt.dayofyear / 5 + table["depth"] / 4 + (table["lake"] == LAKES[0])
    table["heat"] = (280 + 5 * np.sin(phase) + rng.normal(0, 0.05, len(table))).round(2)
    table["<b>salt"] = np.exp(rng.normal(0, 0.8, len(table))).round(3)
    table.loc[rng.random(len(table)) < 0.1, "<b>salt"] = np.nan
    return table


def flags(folder, **changes):
    values = LAYOUT | {"table": folder / "lakes.csv", "workdir": folder / "run"} | changes
    return [f"--{name}={value}" for name, value in values.items()]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forecast")
    lakes().sample(frac=1, random_state=0).to_csv(folder / "lakes.csv", index=False)
    forecast.main(flags(folder, horizon=2))
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return Forecaster.load(folder / "run")


def test_the_forecast_has_each_series_lead_and_place_in_the_tables_units(folder):
    table = pd.read_csv(folder / "run/forecast.csv")
    assert len(table.drop_duplicates(["lake", "lead", "depth"])) == len(table) == 2 * 2 * 5
    assert set(table["issue_time"]) == {"2024-04-09"}
    assert set(table["valid_time"][table["lead"] == 2]) == {"2024-04-11"}
    phase = (100 + table["lead"]) / 5 + table["depth"] / 4 + table["lake"].str.contains("=")
    assert abs(table["heat_mean"] - 280 - 5 * np.sin(phase)).max() < 1
    assert (table.filter(like="salt_q").diff(axis=1).iloc[:, 1:] >= 0).all(axis=None)
    assert (table["<b>salt_mean"] > table["<b>salt_q50"]).all()


def test_users_text_stays_text(folder):
    assert set(pd.read_csv(folder / "run/forecast.csv")["lake"]) == {"'=1+1", LAKES[1]}
    page = (folder / "run/report.html").read_text("utf-8")
    assert "&lt;b&gt;salt" in page
    assert "<b>salt" not in page
    assert "<i>$" not in page


def test_the_backtest_scores_the_model_and_its_rivals(folder):
    scores = pd.DataFrame(json.loads((folder / "run/backtest.json").read_text())["scores"])
    first, table = scores[scores["lead"] == 1].set_index("y"), lakes()
    for name, row in first.iterrows():
        known = table.dropna(subset=name)
        by_place, tested = (
            known.groupby(["lake", "depth"])[name],
            known["day"] >= DAYS[TRAINED_DAYS],
        )
        means = by_place.transform(lambda y: y.expanding().mean().shift())
        for rival, errors in {
            "persistence": by_place.diff(),
            "place_mean": known[name] - means,
        }.items():
            assert row[f"{rival}_rmse"] == pytest.approx((errors[tested] ** 2).mean() ** 0.5)
        assert row["rmse"] < 0.85 * row["persistence_rmse"]
        assert row["coverage_90"] > 0.8


def test_a_loss_is_said_plainly():
    scores = {"y": "a", "lead": [1, 2], "rmse": [1, 3], "persistence_rmse": 2, "place_mean_rmse": 4}
    assert Backtest(None, pd.DataFrame(scores)).verdicts() == [
        "a: the model LOSES to persistence at lead 2 (RMSE 3 against 2 at the first).",
        "a: the model beats the mean of each place at lead 1, 2 (RMSE 1 against 4 at the first).",
    ]


@pytest.mark.slow
def test_the_test_span_changes_no_earlier_forecast_of_the_backtest(model):
    table, first_changed = lakes(), DAYS[TRAINED_DAYS]
    table.loc[table["day"] >= first_changed, ["heat", "<b>salt"]] *= -50
    other = Forecaster.fit(table, **LAYOUT)
    before, after = (forecaster.backtest(3).forecasts for forecaster in (model, other))
    valid = model.history.readings["day"].to_numpy()[before["row"]]
    earlier = valid - pd.to_timedelta(before["lead"], "D") < first_changed
    assert earlier.any()
    assert np.allclose(before["mean"][earlier], after["mean"][earlier], rtol=1e-4)
    assert not np.isclose(before["mean"][~earlier], after["mean"][~earlier], rtol=1e-4).all()


def test_new_rows_update_the_forecast_without_training(folder, model, tmp_path):
    new = lakes().query("day == day.max()").assign(day=DAYS[-1] + pd.Timedelta(days=1), heat=270.0)
    shutil.copytree(folder / "run", tmp_path / "run")
    new.to_csv(tmp_path / "lakes.csv", index=False, sep=";")
    forecast.main(
        [f"--table={tmp_path}/lakes.csv", f"--workdir={tmp_path}/run", "--at=4,5", "--horizon=0"]
    )
    table, history = pd.read_csv(tmp_path / "run/forecast.csv"), model.history
    assert table[["lead", "depth"]].to_numpy().tolist() == [[0, 4], [0, 5]] * 2
    assert set(table["valid_time"]) == {"2024-04-10"}
    assert (table["heat_mean"] < 272).all()
    model.update(pd.concat([lakes(), new]))
    whole, model.history = model.forecast(0, at=[4, 5]), history
    assert_close(table["<b>salt_q95"], whole["<b>salt_q95"], 1e-6)


def test_the_export_gives_the_forecast(folder, model):
    saved_model.main([f"--workdir={folder}/run", f"--output={folder}/export"])
    calendar = json.loads((folder / "export/1/assets.extra/table.json").read_text())["calendar"]
    seconds = (DAYS.append(DAYS[-1:] + pd.Timedelta(days=1)) - pd.Timestamp(0)).total_seconds()
    ticks = np.float32((seconds - calendar["origin"]) / calendar["step"])
    values = np.float32(lakes().query("lake == '=1+1'").iloc[:, 2:]).reshape(1, -1, 5, 3)
    values = np.concatenate([values, values[:, :1]], 1)
    inputs = {
        "context_x": values[..., :1],
        "context_y": values[..., 1:],
        "context_count": np.int32([[5] * len(DAYS) + [0]]),
        "query_x": values[..., :1],
        "action": ticks[None, :, None],
        "seed": np.int32([[0, 0]]),
    }
    # The first row is a shorter request, as a batching server would pad it.
    short = {name: array.copy() for name, array in inputs.items()}
    for name in short.keys() - {"seed"}:
        short[name][:, 9:] = short[name].flat[0]
    batch = {name: tf.concat([short[name], inputs[name]], 0) for name in inputs}
    exported = tf.saved_model.load(str(folder / "export/1"))
    batch["length"] = tf.constant([9, len(ticks)])
    mean = exported.signatures["rollout"](**batch)["mean"][1, -1]
    expected = model.forecast(1).query("lake == '=1+1'")[["heat_mean", "<b>salt_mean"]]
    assert np.allclose(mean, expected, rtol=1e-4)


def test_refusals_leave_everything_as_it_was(folder, tmp_path):
    lakes().query("day < '2024-01-12'").to_csv(tmp_path / "short.csv")
    fresh = {"table": folder / "lakes.csv", "workdir": tmp_path / "new"}
    for changes, cause in [
        ({"table": tmp_path / "short.csv"}, "'day' has 11 different times"),
        ({"series": ""}, "give different"),
        ({"at": "deep"}, "'deep' is not a number"),
        ({"workdir": tmp_path}, "not empty"),
    ]:
        assert_refused(forecast.main, flags(tmp_path, **fresh | changes), cause, tmp_path)
    assert_refused(forecast.main, flags(folder, y="heat"), "Choose a new --workdir", folder)
    assert_refused(evaluate.main, [f"--workdir={folder}/run"], "backtest.json", folder)
