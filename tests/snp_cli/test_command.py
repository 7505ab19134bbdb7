import io

from snp_cli.command import Command


def test_a_name_that_the_terminal_cannot_show_is_escaped(monkeypatch):
    terminal = io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)
    monkeypatch.setattr("sys.stdout", terminal)
    Command("", [], lambda given: print("Zürich", end=""))([])
    assert terminal.buffer.getvalue() == rb"Z\xfcrich"
