import importlib
import io

import pytest

from snp_cli import command
from snp_cli.command import Command


def test_a_name_that_the_terminal_cannot_show_is_escaped(monkeypatch):
    terminal = io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)
    monkeypatch.setattr("sys.stdout", terminal)
    Command("", [], lambda given: print("Zürich", end=""))([])
    assert terminal.buffer.getvalue() == rb"Z\xfcrich"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("trainers.tgqn --workdir=run --draw_steps=0", "draw_steps must be between"),
        ("trainers.tgqn --workdir=run --design=nerf", "design must be one of paper, parts"),
        ("trainers.tgqn --workdir=run --decay_steps=soon", "decay_steps must be a step"),
        ("trainers.tgqn --workdir=run --regime=often", "regime must be"),
        ("trainers.tgqn --workdir=run --profile=all", "profile must be a range"),
        ("trainers.tgqn --workdir=run --accumulate=3", "must be a multiple"),
        ("trainers.tgqn --workdir=run --splats=9", "no effect with --design=paper"),
        ("trainers.tgqn --workdir=run --jitter", "does not apply to the color_shapes"),
        ("trainers.tgqn --workdir=run --regime=prediction --views=3", "at least 5 views"),
        ("trainers.snp --workdir=run --anchors=9", "no effect with --model=snp"),
        ("trainers.snp --workdir=run --learning_rate=7", "learning_rate must be between"),
        ("trainers.forecast --table=a.csv --workdir=run", "--time is required"),
        ("trainers.forecast --table=a.csv --workdir=run --decimal=dot", "point or comma"),
        ("trainers.control --pretrained=walker --output=out", "pretrained must be one of"),
        ("trainers.pretrain_seasonal --output=out --tables=0", "tables must be between"),
        ("data_pipelines.generate --output=out --part=3/2", "part must be I/N"),
        ("data_pipelines.generate --output=out --held_out=2000", "episodes is only 1000"),
        (
            "data_pipelines.import_scenes --input=in --output=out --every=2 --steps_per_second=5",
            "either --every",
        ),
        ("export.saved_model --output=out", "Give one of --workdir"),
        ("export.saved_model --output=out --pretrained=cubes", "pretrained must be one of"),
    ],
)
def test_a_mistake_in_a_flag_is_named_before_tensorflow_loads(line, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(command, "import_tensorflow_quietly", lambda: pytest.fail("It loaded."))
    module, *flags = line.split()
    with pytest.raises(SystemExit, match=cause):
        importlib.import_module(module).main(flags)
