"""trainers.forecast and its files, on an engine whose answers are known."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.helpers import assert_refused, snapshot
from tests.trainers.forecasting.stand_in import fitted, walks
from trainers import evaluate, forecast
from trainers.forecasting import figures
from trainers.forecasting.report import write_results

pytestmark = pytest.mark.usefixtures("engine")
LAKES = ["=1+1", "<i>$a^$"]


@pytest.fixture
def flags(tmp_path):
    """Two lakes: 60 days with a gap and a wild reading, then three days of promotions."""
    table = walks(63, 4).assign(lake=LAKES * 126, promo=lambda rows: rows.index % 3)
    table.loc[[50, *range(240, 252)], "heat"] = np.nan
    table.loc[239, "heat"] += 40
    table.rename(columns={"heat": "@<b>"}).to_csv(tmp_path / "lakes.csv", index=False)
    usual = {"table": tmp_path / "lakes.csv", "workdir": tmp_path / "run", "time": "day"}
    usual |= {"x": "depth", "y": "@<b>", "series": "lake"}
    return lambda **changes: [f"--{name}={value}" for name, value in (usual | changes).items()]


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(figures, "draw", lambda *_: [])


def test_every_result_is_written_and_users_text_stays_text(flags, tmp_path, capsys):
    forecast.main(flags(horizon=2, quantiles="0.1,0.975", paths=5, fill_gaps=True))
    run, printed = tmp_path / "run", capsys.readouterr().out
    tables = {file.stem: pd.read_csv(file) for file in run.glob("*.csv")}
    sizes = {name: len(table) for name, table in tables.items()}
    assert sizes == {"forecast": 8, "paths": 40, "filled": 1, "anomalies": 235}
    assert (
        [*tables["forecast"].columns[-2:]] == [*tables["filled"].columns[-2:]] == ["q10", "q97.5"]
    )
    assert all("'=1+1" in {*table["lake"]} for table in tables.values())
    assert tables["paths"].columns[-1] == tables["anomalies"]["column"][0] == "'@<b>"
    assert "The model is a random walk." in printed
    assert "1 of the latest 235 readings are flagged" in printed
    assert f"2024-02-29, lake {LAKES[1]}, depth 3: @<b> is 10" in printed
    summary, page = (
        json.loads((run / "backtest.json").read_text()),
        (run / "report.html").read_text(),
    )
    assert summary["version"] == 2
    assert summary["verdicts"][0] in printed
    assert page.count("<img") == 3
    assert "@&lt;b&gt;" in page
    assert "@<b>" not in page
    assert "<i>$" not in page


@pytest.mark.usefixtures("no_figures")
def test_an_update_never_trains_and_removes_only_its_own_stale_results(flags, engine, tmp_path):
    forecast.main(flags(paths=2))
    assert [until for until, _ in engine.FITS] == [59, 47]
    (mine := tmp_path / "run/filled.csv").write_text("mine")
    assert_refused(forecast.main, flags(fill_gaps=True), "filled.csv exists already", tmp_path)
    forecast.main(flags())
    assert len(engine.FITS) == 2
    assert not (tmp_path / "run/paths.csv").exists()
    assert mine.read_text() == "mine"


@pytest.mark.usefixtures("no_figures")
def test_results_of_format_1_are_replaced_but_vouch_for_no_new_file(tmp_path):
    (tmp_path / "backtest.json").write_text('{"format": "snp-tf backtest", "version": 1}')
    (tmp_path / "forecast.csv").write_text("old")
    (tmp_path / "anomalies.csv").write_text("mine")
    model, before = fitted(walks(20)), snapshot(tmp_path)
    with pytest.raises(ValueError, match=r"anomalies\.csv exists already"):
        write_results(model, tmp_path, 1)
    assert snapshot(tmp_path) == before
    (tmp_path / "anomalies.csv").unlink()
    write_results(model, tmp_path, 1)
    assert len(pd.read_csv(tmp_path / "forecast.csv")) == 3


@pytest.mark.usefixtures("no_figures")
def test_the_default_horizon_shrinks_to_the_known_inputs(flags, engine, tmp_path, capsys):
    cause = "'promo' is missing at 2024-03-04"
    assert_refused(forecast.main, flags(known="promo", horizon=4), cause, tmp_path)
    assert not engine.FITS
    forecast.main(flags(known="promo"))
    assert "The horizon is 3, not 7" in capsys.readouterr().out
    assert pd.read_csv(tmp_path / "run/forecast.csv")["lead"].max() == 3


@pytest.mark.usefixtures("no_figures")
def test_refusals_come_before_training_and_leave_everything_as_it_was(flags, engine, tmp_path):
    pd.read_csv(tmp_path / "lakes.csv")[:44].to_csv(tmp_path / "short.csv")
    for changes, cause in [
        ({"table": tmp_path / "short.csv"}, "'day' has 11 different times"),
        ({"x": ""}, "give different"),
        ({"at": "deep"}, "'deep' is not a number"),
        ({"workdir": tmp_path}, "not empty"),
        ({"quantiles": "5,95"}, "quantiles must lie between"),
        ({"paths": 10**8}, "The paths would have"),
        ({"paths": 1, "horizon": 0}, "Paths need a horizon"),
    ]:
        assert_refused(forecast.main, flags(**changes), cause, tmp_path)
    assert not engine.FITS
    forecast.main(flags())
    for changes in [{"y": "promo"}, {"periods": 7}]:
        assert_refused(forecast.main, flags(**changes), "Choose a new --workdir", tmp_path)
    assert_refused(evaluate.main, [f"--workdir={tmp_path}/run"], "backtest.json", tmp_path)
