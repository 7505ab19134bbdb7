"""The forecasting benchmarks, on a stand-in whose scores can be worked out by hand."""

import json
import re
import sys

import numpy as np
import pandas as pd
import pytest

from benchmarks import tables
from benchmarks.__main__ import main
from benchmarks.forecasting import cost, rolling, scores, tasks


class LastReading:
    """Forecasts each place's last reading, give or take 2.5, plus the effect of any `promo`."""

    def __init__(self, table, time, x, y, known=(), **_):
        self.time, self.x, self.known = time, x, known
        self.y = y if isinstance(y, str) else y[0]
        self.rows = table

    def update(self, table, replace=False):
        merged = pd.concat([self.rows, table]).drop_duplicates([self.time, *self.x])
        self.rows = table if replace else merged

    def predict(self, wanted):
        assert self.y not in wanted
        plain = self.rows.assign(mean=self.rows[self.y] - self._effect(self.rows))
        last = wanted.join(plain.groupby(self.x)["mean"].last(), on=self.x)["mean"].fillna(0)
        mean = last + self._effect(wanted)
        quantiles = dict(zip(scores.LEVELS, [-2.5, -1, 0, 1, 2.5], strict=True))
        return pd.DataFrame({"mean": mean} | {name: mean + q for name, q in quantiles.items()})

    def _effect(self, rows):
        return 10 * rows["promo"] if self.known else 0

    def forecast(self, horizon):
        days = pd.date_range(self.rows[self.time].max(), periods=horizon + 1)[1:]
        rows = pd.DataFrame({self.time: days}).merge(self.rows[self.x].drop_duplicates(), "cross")
        return rows.join(self.predict(rows)).rename(columns={self.time: "valid_time"})

    def sample(self, horizon, paths, seed):
        rows = self.forecast(horizon).merge(pd.DataFrame({"path": range(paths)}), "cross")
        return rows.assign(y=rows["mean"] + np.linspace(-2, 2, paths)[rows["path"]])

    def fill_gaps(self):
        wide = self.rows.pivot(index=self.time, columns=self.x[0], values=self.y)
        mean = wide.ffill().stack()[wide.isna().stack()]
        return pd.DataFrame(dict.fromkeys(["mean", *scores.LEVELS], mean)).reset_index()


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    monkeypatch.setattr(rolling, "fit", LastReading)


@pytest.fixture
def folder(tmp_path):
    """In `lines`, a rises by 1 a day and b by 10, and `still` does not move."""
    day, times = np.arange(40.0), pd.date_range("2024-01-01", periods=40, name="time")
    lines = pd.DataFrame({"a": day, "b": 10 * day, "still": 5.0}, times)
    lines.to_csv(tmp_path / "lines.csv.gz")
    masked = lines.copy()
    masked.iloc[[10, 33, 34], 1] = np.nan
    masked.to_csv(tmp_path / "masked.csv.gz")
    promo = day % 3 == 0
    shop = pd.DataFrame({"day": times, "promo": promo.astype(int), "sold": 10 * promo + day / 100})
    shop.drop(38).to_csv(tmp_path / "shop.csv.gz", index=False)
    sizes = {"horizon": 3, "season": 2, "origins": 2, "gap": 5}
    long = {"time": "day", "y": "sold", "step": "D"}
    definitions = {
        "lines": sizes | {"masked": "masked", "months": [2]},
        "shop": sizes | {"long": long, "known": ["promo"]},
    }
    (tmp_path / "tasks.json").write_text(json.dumps(definitions))
    return tmp_path


@pytest.fixture
def lines(folder):
    return tasks.read_task(folder, "lines", tasks.definitions(folder)["lines"])


def first_row(capsys, *flags):
    main(flags)
    header, _, row, *_ = (
        line[2:-2].split(" | ") for line in capsys.readouterr().out.split("\n")[1:]
    )
    return dict(zip(header, row, strict=True))


def test_origins_end_at_the_tables_end_and_earlier_ones_before_them(lines):
    assert lines.origins == [32, 37]
    assert lines.earlier().origins == [24, 29]
    assert scores.outcomes(lines)[..., 0].tolist() == [[32, 33, 34], [37, 38, 39]]


def test_seasonal_naive_repeats_a_season_and_widens_with_each(lines):
    a = scores.seasonal_naive(lines)[0, :, 0]
    assert a[:, 2].tolist() == [30, 31, 30]
    assert a[:, 4] - a[:, 2] == pytest.approx(1.644854 * 2 * np.sqrt([1, 1, 2]))


def test_the_loss_is_in_each_places_scale(lines):
    """Only q95 is off, by 4. The scales are 2 and 20, and `still` has none."""
    quantiles = scores.outcomes(lines)[..., None] + [0, 0, 0, 0, 4]
    assert scores.pinball_loss(lines, quantiles) == pytest.approx(0.05 * (4 / 2 + 4 / 20) / 10)


@pytest.mark.parametrize("whole_table", [False, True])
def test_a_forecast_knows_the_rows_before_its_origin_and_no_others(lines, whole_table):
    medians = rolling.ours(lines, whole_table).quantiles[..., 2]
    assert medians.tolist() == [[[31, 310, 5]] * 3, [[36, 360, 5]] * 3]


def test_intervals_and_totals_cover_what_they_should(folder, capsys):
    """The intervals hold two leads of a and all of `still`. The totals hold only `still`'s."""
    row = first_row(capsys, "--case=totals", f"--tables={folder}")
    assert (row["90% cover"], row["Loss / Chronos-2's"]) == ("0.556", "")
    assert row["Each place's totals: 90% cover"] == "0.333"
    assert row["All places' totals: 90% cover"] == "0.000"


def test_known_inputs_reach_the_forecast_across_a_closed_day(folder, capsys):
    row = first_row(capsys, "--case=known_inputs", f"--tables={folder}")
    assert row["90% cover"] == "1.000"
    assert float(row["With / without"]) < 0.2


def test_gaps_are_scored_in_the_named_months(folder, capsys):
    row = first_row(capsys, "--case=gaps", f"--tables={folder}")
    assert (row["Readings"], row["MAE of the median"]) == ("2", "15.00")
    assert row["MAE of linear interpolation"] == "0.000"


def test_the_peer_is_asked_the_same_questions(folder, capsys, monkeypatch):
    """A peer that forecasts as the stand-in does has the same loss."""
    (folder / "peer.py").write_text(
        "import json, sys\n"
        "[task] = json.load(open(sys.argv[1]))['tasks']\n"
        "ahead = lambda y: [[y + q for q in (-2.5, -1, 0, 1, 2.5)]] * task['horizon']\n"
        "quantiles = [[ahead(p['target'][-1]) for p in places] for places in task['origins']]\n"
        "print(json.dumps({'tasks': [{'quantiles': quantiles, 'cpu_seconds': 2}]}))\n"
    )
    monkeypatch.setattr(rolling, "_PEER", folder / "peer.py")
    row = first_row(capsys, "--case=accuracy", f"--tables={folder}", f"--peer={sys.executable}")
    assert (row["Loss / Chronos-2's"], row["Chronos-2's cover"]) == ("1.000", "0.556")


def test_an_unknown_table_is_refused(folder):
    with pytest.raises(SystemExit, match="tables for this case are: lines"):
        main(["--case=accuracy", f"--tables={folder}", "--only=shop"])


def test_costs_are_measured_at_both_lengths(tmp_path):
    rows = list(cost.long_history(tmp_path, places=2, steps=30))
    assert [row[0] for row in rows] == ["30 x 2", "300 x 2"]
    y = cost.generated(2, 54)["y"].to_numpy().reshape(54, 2)
    assert cost.fit_once(2, 30)["rmse"] == pytest.approx(np.sqrt(np.mean((y[30:] - y[29]) ** 2)))


def test_the_last_fifth_is_forecast_from_each_of_its_times(folder, capsys):
    pd.read_csv(folder / "lines.csv.gz").to_csv(folder / "lines.csv", index=False)
    tables.main([f"--table={folder}/lines.csv", "--time=time", "--noleave_out"])
    found = re.findall(r"RMSE (\S+), persistence (\S+),.* (\d+) readings", capsys.readouterr().out)
    error = np.sqrt((1 + 100) / 3)
    expected = [[error, error, 8 * 3], [7 * error, 7 * error, 2 * 3]]
    np.testing.assert_allclose(np.array(found, float), expected, rtol=1e-3)
