import subprocess
import sys

import pytest

from data_pipelines.regimes import SplitSettings
from snp_cli import flags
from snp_tf.configs import TGQNConfig
from snp_tf.support.errors import UserError
from trainers import tgqn


def parse(*arguments):
    return flags.parse(arguments, "", tgqn.GROUPS, tgqn.PRESETS)


@pytest.mark.parametrize("preset", sorted(path.stem for path in tgqn.PRESETS.glob("*.cfg")))
def test_presets_are_valid_from_any_directory(preset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = parse(f"--preset={preset}")
    assert given == parse("--flagfile", str(tgqn.PRESETS / f"{preset}.cfg"))
    for group in tgqn.GROUPS:
        group.pick(given)
    SplitSettings.pick(given).check_views(given["views"])


def test_the_paper_presets_have_the_papers_model():
    assert TGQNConfig.pick(parse("--preset=shapes_paper")) == TGQNConfig()
    assert TGQNConfig.pick(parse("--preset=shapes_reference")) == TGQNConfig(canvas_feedback=False)


def test_later_flags_win():
    assert parse("--preset=smoke", "--steps=9")["steps"] == 9
    assert parse("--steps=9", "--preset=smoke")["steps"] == 4


def test_a_flag_file_as_notepad_saves_it(tmp_path):
    path = tmp_path / "mine.cfg"
    path.write_bytes("\ufeff# é\r\n\r\n  --steps=7 \r\n--data=my set #2  # best".encode())
    assert parse(f"--flagfile={path}") == {"steps": 7, "data": "my set #2"}


def test_a_flag_file_cannot_include_itself(tmp_path):
    (tmp_path / "loop.cfg").write_text("--flagfile=loop.cfg")
    with pytest.raises(UserError, match="includes itself"):
        parse(f"--flagfile={tmp_path / 'loop.cfg'}")


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        ("data_pipelines.generate", "--episodes"),
        ("data_pipelines.describe", "--sheet"),
        ("trainers.tgqn", "--draw_steps"),
        ("export.saved_model", "--output"),
    ],
)
def test_help_lists_flags_without_importing_tensorflow(command, flag):
    arguments = [sys.executable, "-X", "importtime", "-m", command, "--help"]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert f"{flag}:" in result.stdout
    assert "absl" in result.stderr
    assert "tensorflow" not in result.stderr
