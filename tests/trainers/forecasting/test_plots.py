"""What the figures show, read back from their axes."""

import numpy as np
import pytest

from snp_tf.support.errors import UserError
from tests.trainers.forecasting.stand_in import fitted, walks
from trainers.forecasting import plot_forecast, plot_map

pytestmark = pytest.mark.usefixtures("engine")


def test_a_forecast_is_drawn_at_its_horizon_beside_a_backtest_as_long(engine):
    model = fitted(table := walks(200, 9))
    assert len(plot_forecast(model, 30).axes) == 6
    assert len(engine.FITS) == 1
    axes = plot_forecast(model, 30, backtest=True).axes[-1]
    lines, own = {line.get_label(): line for line in axes.lines}, table["heat"][8::9].to_numpy()
    assert axes.get_title() == "depth 8"
    assert lines["readings"].get_ydata().tolist() == own[-90:].tolist()
    assert lines["forecast"].get_ydata().tolist() == [own[-1]] * 30
    assert lines["backtest"].get_ydata().tolist() == [own[-31]] * 30
    assert (lines["backtest"].get_xydata()[:, 0] == lines["readings"].get_xydata()[-30:, 0]).all()


def test_a_station_that_closed_long_ago_gets_no_panel():
    figure = plot_forecast(fitted(walks().query("depth != 1 or index < 90")))
    assert [axes.get_title() for axes in figure.axes] == ["depth 0", "depth 2"]


@pytest.mark.parametrize(
    ("north", "east", "aspect"),
    [("Latitude", "lon_deg", 2), ("northing", "Easting (m)", 1), ("utmY", "utmX", 1)],
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_map_has_north_up_and_a_true_aspect(north, east, aspect, order):
    table = walks(20)
    table[north], table[east] = 59.5 + table["depth"] / 2, table["depth"] ** 2
    figure = plot_map(fitted(table, x=[north, east][::order]), 4)
    mean, width = figure.axes[:2]
    assert (mean.get_xlabel(), mean.get_ylabel()) == (east, north)
    assert mean.get_aspect() == pytest.approx(aspect)
    mesh, stations = mean.collections
    assert stations.get_offsets().tolist() == [[0, 59.5], [1, 60], [4, 60.5]]
    last = table["heat"][-3:].tolist()
    assert stations.get_array().tolist() == last
    assert [mesh.get_array()[0, 0], mesh.get_array()[-1, -1]] == last[::2]
    spread = table.groupby("depth")["heat"].diff().std()
    assert np.allclose(width.collections[0].get_array(), 2 * 1.645 * 2 * spread, rtol=1e-3)


def test_what_cannot_be_drawn_is_refused():
    table = walks(20).assign(age=lambda rows: rows["depth"], lake="a")
    with pytest.raises(UserError, match="two x columns"):
        plot_map(fitted(table))
    model = fitted(table, x="depth,age", series="lake")
    assert plot_map(model, series="a").axes[0].get_aspect() == "auto"
    with pytest.raises(UserError, match="no series 'b'"):
        plot_map(model, series="b")
    with pytest.raises(UserError, match="y must be one of heat"):
        plot_forecast(model, y="salt")
