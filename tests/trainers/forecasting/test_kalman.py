"""trainers.forecast with the Kalman engine, on two series of two readings at five depths."""

import json
import shutil
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from data_pipelines.tables.history import History
from export import saved_model
from tests.helpers import assert_close
from trainers import forecast
from trainers.forecasting import backtest, engines, kalman
from trainers.forecasting.forecaster import Forecaster
from trainers.forecasting.kalman import fitting

pytestmark = pytest.mark.slow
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


@pytest.fixture(scope="module", autouse=True)
def engine():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engines, "choose", lambda history: kalman)
        yield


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
    assert (table.filter(like="salt") >= 0).all(axis=None)
    assert (table["<b>salt_mean"] > table["<b>salt_q50"]).all()


def test_the_backtest_scores_the_model_and_its_rivals(folder):
    scores = pd.DataFrame(json.loads((folder / "run/backtest.json").read_text())["scores"])
    first = scores.query("lead == 1")
    assert len(first) == 2
    assert (first["rmse"] < 0.85 * first["persistence_rmse"]).all()
    assert (first["coverage_90"] > 0.8).all()


def given_to_training(history, tested):
    """All that the updates start from. Their results can differ between two runs on the same data.

    The last item is what was read off the data, and no update changes.
    """
    with mock.patch.object(fitting, "_train") as train:
        config = kalman.fit(history, tested.until, tested.settings)[0]
    learner, steps = train.call_args.args
    return config, learner.settings, learner.model.get_weights(), vars(steps), fixed(learner.model)


def fixed(model):
    return [weight.numpy() for weight in model.non_trainable_weights]


def test_the_test_span_changes_neither_the_backtests_fit_nor_any_earlier_forecast(model):
    table, first_changed = lakes(), DAYS[TRAINED_DAYS]
    table.loc[table["day"] >= first_changed, ["heat", "<b>salt"]] *= -50
    history = History.of(table, model.history.layout)
    tested = model.tested()
    given = given_to_training(history, tested)
    np.testing.assert_equal(given, given_to_training(model.history, tested))
    np.testing.assert_equal(fixed(tested.model), given[-1])
    before = model.backtest(3).forecasts
    after = backtest.run(history, tested, 3).forecasts
    valid = model.history.readings["day"].to_numpy()[before["row"]]
    earlier = valid - pd.to_timedelta(before["lead"], "D") < first_changed
    assert earlier.any()
    assert np.allclose(before[["mean", "q05"]][earlier], after[["mean", "q05"]][earlier], rtol=1e-4)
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
