"""The backtest and its rivals, against answers from pandas."""

import json
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest

from tests.trainers.forecasting.stand_in import fitted, walks
from trainers.forecasting.backtest import MOST_PAIRS, Backtest
from trainers.forecasting.settings import LEVELS

pytestmark = pytest.mark.usefixtures("engine")


def weekly(steps=200):
    """Places of very different sizes, each with its own week."""
    table, rng = walks(steps), np.random.default_rng(1)
    shape = rng.normal(0, 5, (7, 3))[table["day"].dt.day_of_week, table["depth"]]
    return table.assign(heat=(shape + rng.normal(size=len(table))) * 10.0 ** table["depth"])


def gaussian_pinball(errors, stddev, scale):
    overs = {level: errors - stddev * NormalDist().inv_cdf(level) for level in LEVELS}
    return np.mean([np.maximum(a * over, (a - 1) * over) / scale for a, over in overs.items()])


def test_the_scores_are_those_of_the_unseen_readings():
    table = weekly()
    result = fitted(table, periods=[5, 7]).backtest(9)
    wide = table.pivot(index="day", columns="depth", values="heat")
    scale = wide.diff(7)[7:160].abs().mean()
    assert result.scores["lead"].tolist() == [1, 2, 4, 5, 6, 8, 9]
    for row in result.scores.itertuples():
        tested, back = slice(159 + row.lead, None), 7 if row.lead <= 7 else 14
        errors = {
            "persistence": wide.diff(row.lead),
            "seasonal_naive": wide.diff(back),
            "place_mean": wide - wide.expanding().mean().shift(row.lead),
        }
        assert row.readings == wide[tested].size
        for rival, error in errors.items():
            rmse = error[tested].pow(2).mean(axis=None) ** 0.5
            assert getattr(row, f"{rival}_rmse") == pytest.approx(rmse)
            loss = gaussian_pinball(error[tested], error[:160].pow(2).mean() ** 0.5, scale)
            assert getattr(row, f"{rival}_pinball") == pytest.approx(loss)
            assert getattr(row, f"relative_to_{rival}") == pytest.approx(row.pinball / loss)
        error, stddev = errors["persistence"][tested], wide[:160].diff().stack().std()
        stddev *= row.lead**0.5
        assert row.pinball == pytest.approx(gaussian_pinball(error, stddev, scale), rel=1e-4)
        assert row.coverage_90 == pytest.approx((error.abs() < 1.64485 * stddev).mean(axis=None))
    assert "a cycle of 7 steps" in result.method
    assert "LOSES to seasonal naive, the strongest rival" in result.verdicts()[0]
    assert not result.sampled


def test_later_readings_change_nothing_that_was_forecast_before_them():
    table = weekly().sample(frac=0.8, random_state=0)
    changed = table.assign(heat=table["heat"].mask(table["day"] >= "2024-06-20", -5e3))
    model = fitted(table)
    before, after = model.backtest(10), fitted(changed).backtest(10)
    earlier = model.history.times_of(before.forecasts["row"]) < "2024-06-20"
    assert 0 < earlier.mean() < 1
    pd.testing.assert_frame_equal(before.forecasts[earlier], after.forecasts[earlier])
    assert "a cycle of 7 steps" in before.method


def test_a_large_table_is_sampled_over_its_whole_test_span(engine):
    result = fitted(walks(1000, 150)).backtest(24)
    asked = pd.DataFrame({n: getattr(engine.ASKED[-1], n) for n in ("place", "issued", "ticks")})
    pairs = asked.groupby(["place", "issued"]).size()
    assert len(pairs) == MOST_PAIRS
    assert (pairs.loc[:, :975] == 7).all()
    assert 799 <= asked["issued"].min() < 805
    assert asked["issued"].max() > 990
    assert result.sampled
    assert "a sample" in result.method
    assert np.allclose(result.scores["relative_to_persistence"], 1, atol=0.02)
    assert "which is about right" in result.verdicts()[0]


def test_scattered_readings_have_their_nearest_neighbour_as_a_rival():
    rng = np.random.default_rng(0)
    table = walks(100, 30).assign(depth=lambda rows: rng.random(len(rows)))
    scores = fitted(table.assign(heat=100 * table["depth"])).backtest(3).scores
    assert scores["lead"].tolist() == [1, 2, 3]
    assert (scores["persistence_rmse"] < 4).all()
    assert np.allclose(scores["place_mean_rmse"], 100 / 12**0.5, rtol=0.1)


def test_uneven_readings_are_forecast_from_earlier_steps(engine):
    table, rng = walks(), np.random.default_rng(0)
    table["day"] += pd.to_timedelta(6 * table["depth"] * rng.integers(2, size=len(table)), "h")
    fitted(table).backtest(1)
    assert {*(engine.ASKED[-1].ticks - engine.ASKED[-1].issued)} <= {0.25, 0.5, 0.75, 1}


def test_a_backtest_says_what_it_could_not_score():
    table = walks(20)
    assert "too short for leads beyond 4" in fitted(table).backtest(30).method
    flat = fitted(table.assign(heat=table["heat"].where(table.index > 50, 0))).backtest(3)
    assert flat.verdicts() == [flat.method]
    assert flat.method.startswith("There is no backtest: some y never changes")
    exact = fitted(walks().assign(heat=lambda rows: rows.index % 21)).backtest(2).summary()
    assert json.loads(json.dumps(exact, allow_nan=False))["scores"]


@pytest.mark.parametrize(
    ("pinball", "coverage", "verdict"),
    [
        (
            [1.5, 1],
            0.7,
            "a: the model beats seasonal naive, the strongest rival, on average over leads 1 to 2 "
            "(pinball loss 1.25 against 2). It LOSES to persistence at lead 1. Its 90% intervals "
            "cover 70.0% of the readings, which is TOO LOW.",
        ),
        (
            [0.5, 4.5],
            0.99,
            "a: the model LOSES to seasonal naive, the strongest rival, on average over leads 1 to "
            "2 (pinball loss 2.5 against 2). Its 90% intervals cover 99.0% of the readings, which "
            "is too high.",
        ),
    ],
)
def test_the_verdict_is_plain(pinball, coverage, verdict):
    rivals = {"persistence_pinball": [1, 5], "seasonal_naive_pinball": 2, "place_mean_pinball": 9}
    ours = {"y": "a", "lead": [1, 2], "readings": 9, "pinball": pinball, "coverage_90": coverage}
    assert Backtest(None, pd.DataFrame(ours | rivals)).verdicts() == [verdict]
