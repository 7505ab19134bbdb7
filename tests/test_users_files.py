"""Every command, given a folder that holds a user's files, leaves them byte for byte."""

import importlib
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from data_pipelines import generate
from examples import make_table
from snp_tf.support.errors import UserError
from snp_tf.support.pretrained import folder_of
from tests.helpers import assert_refused, snapshot
from trainers.forecasting.report import write_results

ROOT = Path(__file__).parents[1]

# Ordinary names, names like those of drafts and locks, and every name that some command writes.
USERS_FILES = """
    notes.txt  paper.draft  thesis.draft/ch1.txt  .draft/a  .mine.draft/content/a  .lock
    .manifest.json.0123abcd.draft  manifest.json  unfinished.json  train-00000.tfrecord
    contact_sheet.png  cameras.png  train/0000000.npz  config.json  metrics.jsonl
    checkpoints/ckpt-1.index  best/config.json  data/manifest.json  data/paper.draft
    tensorboard/events.out.tfevents.1  metrics.json  report.html  errors.png  curves.png
    table.json  readings.npz  forecast.csv  backtest.json  models.config  batching.config
    1/saved_model.pb  .2.draft/content/a
""".split()  # noqa: SIM905


class Case(NamedTuple):
    """The command refuses a folder with any of `refused`, and works among all the other files.

    Without `refused`, it takes only an empty folder.
    """

    flags: str
    refused: str | None = None
    is_slow: bool = False


OF_A_RUN = "config.json metrics.jsonl checkpoints/ckpt-1.index best/config.json data/manifest.json"
SMALL = "--draw_steps=1 --renderer_steps=1 --dropout_from=never"
COMMANDS = {
    "data_pipelines.generate": Case(
        "--world=gp --episodes=4 --output=~/mine",
        "manifest.json unfinished.json train-00000.tfrecord",
    ),
    "data_pipelines.describe": Case(
        "--data=~/episodes --sheet=~/mine/contact_sheet.png", "contact_sheet.png"
    ),
    "data_pipelines.import_scenes": Case("--input=~/scenes.npz --output=~/mine"),
    "data_pipelines.to_npz": Case("--data=~/episodes --output=~/mine"),
    "export.saved_model": Case("--pretrained=gp_a --output=~/mine", "", is_slow=True),
    "export.weights": Case("--workdir=~/run --output=~/mine"),
    "trainers.control": Case(
        "--env=CartPole-v1 --steps=5 --width=4 --workdir=~/mine", is_slow=True
    ),
    "trainers.evaluate": Case(
        "--workdir=~/run --episodes=2 --samples=2 --output=~/mine",
        "metrics.json report.html errors.png curves.png",
        is_slow=True,
    ),
    "trainers.forecast": Case("--table=~/table.csv --time=day --workdir=~/mine", is_slow=True),
    "trainers.pretrain_seasonal": Case(
        "--tables=2 --steps=2 --output=~/mine/readings.npz", "readings.npz", is_slow=True
    ),
    "trainers.reproduce": Case(
        "--only=task_a --minutes=0.001 --episodes=2 --output=~/mine", is_slow=True
    ),
    "trainers.snp": Case("--preset=smoke --steps=2 --workdir=~/mine", OF_A_RUN),
    "trainers.tgqn": Case(
        f"--preset=smoke --steps=2 {SMALL} --workdir=~/mine", OF_A_RUN, is_slow=True
    ),
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("inputs"), np.random.default_rng(0)
    generate.main(["--episodes=2", "--image_size=8", f"--output={folder / 'episodes'}"])
    shutil.copytree(folder_of("gp_a"), folder / "run")
    images = rng.integers(256, size=(4, 2, 3, 8, 8, 3), dtype=np.uint8)
    np.savez(folder / "scenes.npz", images=images, x=rng.random((4, 2, 3, 2)))
    rows = [f"{day},{rng.random()}" for day in range(200)]
    (folder / "table.csv").write_text("\n".join(["day,level", *rows]))
    return folder


@pytest.fixture
def home(inputs, tmp_path, monkeypatch):
    """The flags name their files as ~/name, which a shell leaves for the command to expand."""
    monkeypatch.setenv("HOME", str(shutil.copytree(inputs, tmp_path / "home")))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


def put(folder, names):
    shutil.rmtree(folder, ignore_errors=True)
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f'{{"mine": "{name}"}}\n')
    return snapshot(folder)


def test_no_command_is_left_out():
    packages = ("data_pipelines", "export", "snp_cli", "snp_tf", "trainers")
    sources = [path for package in packages for path in (ROOT / package).rglob("*.py")]
    commands = [path for path in sources if '__name__ == "__main__"' in path.read_text()]
    modules = {".".join(path.relative_to(ROOT).with_suffix("").parts) for path in commands}
    assert modules == set(COMMANDS)


@pytest.mark.parametrize("module", [name for name, case in COMMANDS.items() if case.refused != ""])
def test_a_folder_where_a_users_file_is_in_the_way_is_refused(module, home):
    flags, refused, _ = COMMANDS[module]
    for name in (refused or "paper.draft .lock config.json").split():
        put(home / "mine", [name])
        assert_refused(importlib.import_module(module).main, flags.split(), "/mine", home.parent)


@pytest.mark.parametrize(
    "module",
    [
        pytest.param(name, marks=[pytest.mark.slow] * case.is_slow)
        for name, case in COMMANDS.items()
        if case.refused is not None
    ],
)
def test_a_command_works_among_a_users_files_and_changes_none(module, home):
    flags, refused, _ = COMMANDS[module]
    before = put(home / "mine", set(USERS_FILES) - set(refused.split()))
    importlib.import_module(module).main(flags.split())
    assert before.items() < snapshot(home / "mine").items()


@pytest.mark.parametrize(
    "module",
    [
        pytest.param(name, marks=[pytest.mark.slow] * case.is_slow)
        for name, case in COMMANDS.items()
        if case.refused is None
    ],
)
def test_a_command_that_needs_an_empty_folder_takes_the_working_directory(
    module, home, monkeypatch
):
    (home / "empty").mkdir()
    monkeypatch.chdir(home / "empty")
    importlib.import_module(module).main(COMMANDS[module].flags.replace("~/mine", ".").split())
    assert Path().samefile(home / "empty")
    assert [path for path in Path().rglob("*") if path.suffix in (".json", ".npz")]


@pytest.mark.parametrize("name", ["forecast.csv", "backtest.json", "report.html"])
def test_a_forecasts_results_do_not_replace_a_users(tmp_path, name):
    before = put(tmp_path, [name])
    # The refusal comes before the model is asked for anything.
    with pytest.raises(UserError, match=f"{name} exists already"):
        write_results(None, tmp_path, 1)
    assert snapshot(tmp_path) == before


def test_a_new_run_does_not_take_another_run_called_best_for_its_own(home):
    shutil.copytree(home / "run", home / "mine/best")
    flags = COMMANDS["trainers.snp"].flags.split()
    assert_refused(importlib.import_module("trainers.snp").main, flags, "/mine", home)


def test_the_example_table_does_not_replace_a_users(tmp_path):
    put(tmp_path, ["weather.csv"])
    flags = [f"--output={tmp_path / 'weather.csv'}", "--hours=2"]
    assert_refused(make_table.main, flags, "weather.csv exists already", tmp_path)
