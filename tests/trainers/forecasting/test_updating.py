"""The command's updates, on a run folder of 0.5.0."""

import concurrent.futures
import contextlib
import io
import threading

import numpy as np
import pandas as pd
import pytest

from data_pipelines.tables import storage
from tests.helpers import unpack_release
from trainers import forecast
from trainers.forecasting import report
from trainers.forecasting.forecaster import Forecaster

HEADER = "farm,t,town,heat\n"


@pytest.fixture
def run(tmp_path):
    unpack_release("0.5.0-tables", tmp_path)
    return tmp_path / "towns"


@pytest.fixture
def update(run, monkeypatch):
    monkeypatch.setattr(report, "write_results", lambda *_: [])

    def update(row, **flags):
        (table := run.parent / f"{threading.get_ident()}.csv").write_text(HEADER + row)
        forecast.forecast({"table": str(table), "workdir": str(run), **flags})

    return update


def test_a_run_of_an_earlier_release_gives_the_same_forecast(run):
    written = Forecaster.load(run).forecast(3).to_csv(index=False)
    found, expected = map(pd.read_csv, (io.StringIO(written), run / "forecast.csv"))
    # Rain was never negative, though that release's forecasts of it were.
    rain = expected.filter(like="rain_")
    assert rain.min(axis=None) < 0
    expected[rain.columns] = rain.clip(lower=0)
    pd.testing.assert_frame_equal(found, expected, rtol=1e-4, atol=1e-4)


def test_a_stored_seasonal_model_gives_the_same_forecast(tmp_path):
    """The weights mean something only with the reader that they were trained on."""
    unpack_release("0.6.0-tables", tmp_path)
    written = Forecaster.load(tmp_path / "shops").forecast(2).to_csv(index=False)
    found, expected = map(pd.read_csv, (io.StringIO(written), tmp_path / "shops/forecast.csv"))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-3)


def test_the_command_says_what_changed_and_only_its_flags_remove(run, update, capsys):
    before, typo = storage.load(run).readings, "7,2062-05-01 00:00Z,oslo,3"
    with pytest.raises(ValueError, match="--allow_jump"):
        update(typo)
    update(typo, allow_jump=True)
    assert "1 added, 0 changed, 0 removed. Took '7' for '007'." in capsys.readouterr().out
    update(typo, remove=True)
    assert "0 added, 0 changed, 1 removed." in capsys.readouterr().out
    assert storage.load(run).readings.equals(before)


def test_two_commands_at_once_keep_both_updates(run, update, monkeypatch):
    both_loaded, save = threading.Barrier(2), storage.save

    def late_save(*arguments):
        with contextlib.suppress(threading.BrokenBarrierError):
            both_loaded.wait(1)
        save(*arguments)

    monkeypatch.setattr(storage, "save", late_save)
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        list(pool.map(update, ["b,2024-04-01 12:00Z,Oslo,-1", "b,2024-04-01 12:00Z,Lyon,-2"]))
    assert sorted(storage.load(run).readings.query("heat < 0")["heat"]) == [-2, -1]


@pytest.mark.slow
def test_a_meter_far_from_zero_gets_its_intervals():
    noise = np.random.default_rng(0).normal(0, 0.1, 300)
    ahead = Forecaster.fit(pd.Series(123456789.1 + noise), steps=40).forecast(1).iloc[0]
    assert ahead["mean"] == pytest.approx(123456789.1, abs=0.08)
    assert ahead["q95"] - ahead["q05"] == pytest.approx(0.33, rel=0.4)
