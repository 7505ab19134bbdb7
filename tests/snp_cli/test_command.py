import io
import json
import shutil
import subprocess
import sys

import pytest

from data_pipelines import generate
from snp_cli.command import Command
from snp_tf.support.pretrained import folder_of


def test_a_name_that_the_terminal_cannot_show_is_escaped(monkeypatch):
    terminal = io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)
    monkeypatch.setattr("sys.stdout", terminal)
    Command("", [], lambda given: print("Zürich", end=""))([])
    assert terminal.buffer.getvalue() == rb"Z\xfcrich"


MISTAKES = [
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
    ("export.weights --workdir=stored --output=taken", "is not empty"),
    ("trainers.reproduce --output=taken", "holds other files"),
    ("export.saved_model --output=out", "Give one of --workdir"),
    ("export.saved_model --output=out --pretrained=cubes", "pretrained must be one of"),
    ("trainers.tgqn --workdir=run --image_size=30", "multiple of 4"),
    ("trainers.tgqn --workdir=run --preset=demo --kl_weight=2", "or add --elbo"),
    ("trainers.tgqn --workdir=run --preset=multi_quick --camera=crop", "viewpoint has 2"),
    ("trainers.tgqn --workdir=run --data=curves", "need trainers.snp"),
    ("trainers.tgqn --workdir=run --start_from=gp_a", "which another command made"),
    ("trainers.snp --workdir=run --data=absent", "absent has no manifest.json"),
    ("trainers.snp --workdir=run --data=curves --y_size=2", "does not fit the model"),
    ("trainers.snp --workdir=stored --model=np", "holds a different model"),
    ("trainers.evaluate --output=out", "--workdir is required"),
    ("trainers.evaluate --workdir=curves", "is not a run folder"),
    ("trainers.evaluate --pretrained=gp_a --output=taken", "report.html exists already"),
    ("trainers.evaluate --pretrained=gp_a --regime=often", "regime must be"),
    ("trainers.evaluate --pretrained=gp_a --jitter_share=1", "does not apply to the gp"),
    ("trainers.evaluate --pretrained=shapes --data=curves", "need trainers.snp"),
    ("trainers.forecast --table=a.csv --workdir=run --time=day", "column 'day'"),
    ("trainers.forecast --table=a.csv --workdir=run --time=t --y=rain", "'rain'"),
    ("trainers.forecast --table=a.csv --workdir=r --time=t --paths=9 --horizon=5000", "3,000"),
    ("trainers.control --workdir=run --env=Nowhere-v0", "Cannot make the environment"),
    ("trainers.control --pretrained=cartpole_swingup --output=o --env=CartPole-v1", "not fit"),
    ("trainers.pretrain_seasonal --output=a.csv", "a.csv exists"),
    ("data_pipelines.generate --output=curves", "holds episodes with"),
    ("data_pipelines.describe --data=absent", "absent has no manifest.json"),
    ("data_pipelines.to_npz --data=curves --output=taken", "is not empty"),
    ("data_pipelines.import_scenes --input=absent --output=out", "absent does not exist"),
    ("export.saved_model --output=out --workdir=curves", "is not a run folder"),
]
WITHOUT_TENSORFLOW = """
import importlib, json, sys
sys.modules["tensorflow"], endings = None, {}
for line in sys.argv[1:]:
    module, *flags = line.split()
    try:
        importlib.import_module(module).main(flags)
    except (SystemExit, ImportError) as ending:
        endings[line] = str(ending)
print(json.dumps(endings))
"""


@pytest.fixture(scope="module")
def endings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mistakes")
    generate.main(["--world=gp", "--episodes=2", f"--output={folder / 'curves'}"])
    shutil.copytree(folder_of("snp_a"), folder / "stored")
    (folder / "taken").mkdir()
    (folder / "taken/report.html").write_text("Mine")
    (folder / "a.csv").write_text("t,y\n" + "".join(f"{t},{t % 7}\n" for t in range(99)))
    command = [sys.executable, "-c", WITHOUT_TENSORFLOW, *dict(MISTAKES)]
    printed = subprocess.check_output(command, cwd=folder, text=True)
    return json.loads(printed.splitlines()[-1])


@pytest.mark.parametrize(("line", "cause"), MISTAKES)
def test_a_mistake_in_a_flag_is_named_before_tensorflow_loads(line, cause, endings):
    assert cause in endings[line]
