import pytest

from data_pipelines.tables import history
from data_pipelines.tables.files import read_cells
from data_pipelines.tables.layout import Layout


@pytest.fixture
def cells_of(tmp_path):
    def cells_of(text, column="day", encoding="utf-8"):
        (path := tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return read_cells(path, column)

    return cells_of


@pytest.fixture
def read(cells_of, monkeypatch):
    """The history of a text with as few as two times."""
    monkeypatch.setattr(history, "FEWEST_TIMES", 2)

    def read(text, encoding="utf-8", **layout):
        layout = Layout(**{"time": "day", "x": "x", "y": "level"} | layout)
        return history.History.of(cells_of(text, layout.time, encoding), layout)

    return read
