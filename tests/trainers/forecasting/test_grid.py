import numpy as np
import pandas as pd

from data_pipelines.tables.history import History
from data_pipelines.tables.layout import Layout
from trainers.forecasting.grid import Grid


def history_of(rows):
    table = pd.DataFrame(rows, columns=["s", "t", "x", "y"])
    return History.of(table, Layout(time="t", x="x", y="y", series="s"))


ROWS = [("a", t, x, 10 * t + x) for t in range(20) for x in (5, 2) if t not in (7, 8)]
ROWS += [("b", t, 2, -t) for t in range(4, 12)]


def test_each_reading_is_in_its_cell_and_the_other_cells_are_empty():
    history, _ = history_of(ROWS).updated(pd.DataFrame({"s": "b", "t": [12], "x": 1, "y": 0.5}))
    grid = Grid.of(history)
    row, place = np.nonzero(~np.isnan(grid.y[..., 0]))
    cells = np.c_[grid.series[row], grid.ticks[row], grid.x[place], grid.y[row, place]]
    expected = [("ab".index(s), *rest) for s, *rest in [*ROWS, ("b", 12, 1, 0.5)]]
    assert sorted(map(tuple, cells)) == sorted(expected)
    assert grid.x[-1] == [1]
    assert [len(values) for values in grid.values] == [20, 9]


def test_a_span_holds_the_same_rows_as_the_whole():
    history = history_of(ROWS)
    part, whole = Grid.of(history, until=17, since=15), Grid.of(history)
    assert 12 < part.start[0] <= 15
    assert part.values[1].size == 0
    np.testing.assert_array_equal(part.values[0], whole.values[0][part.start[0] : 18])


def test_an_origin_never_holds_a_later_reading():
    grid = Grid.of(history_of([*ROWS, ("a", 10.25, 5, 0.0)]))
    rows = grid.last_rows(np.array([0, 0, 0, 0, 1, 1]), np.array([8, 10, 10.25, 99, 3, 99]))
    assert rows.tolist() == [6, 9, 10, 19, -1, 27]
    assert grid.y[10, grid.x[:, 0] == 5] == [52.5]
