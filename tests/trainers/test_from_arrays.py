"""`trainers.train`: from arrays to a loaded model."""

import signal
import subprocess
import sys

import numpy as np
import pytest

from data_pipelines.episodes import reader
from data_pipelines.episodes.episode_set import open_set
from data_pipelines.poses import viewpoints
from data_pipelines.worlds.cameras import Orbit
from data_pipelines.writer import write_episodes
from snp_tf.saving.runs import Run
from snp_tf.support.errors import UserError
from tests.helpers import logged, snapshot
from trainers import snp, train
from trainers.training import starting

X = np.random.default_rng(0).uniform(-2, 2, (12, 3, 6, 1))
Y = np.sin(X)
FLAGS = {"steps": 2, "width": 8, "batch_size": 2, "regime": [2, 0, 1], "log_every": 1}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arrays")
    return folder, train(X, Y, workdir=folder, **FLAGS)


@pytest.fixture
def launches(monkeypatch):
    """What the trainer was asked for. It writes settings, trains nothing and is interrupted."""
    calls = []

    def note(config_type, given, defaults):
        calls.append(given)
        Run(given["workdir"]).settings_path.write_bytes(b"{}")
        sys.exit(128 + signal.SIGINT)

    monkeypatch.setattr(starting, "start", note)
    return calls


def test_it_returns_the_loaded_model(trained):
    folder, model = trained
    assert (model.config.width, model.shapes["y"]) == (8, (1,))
    assert [row["step"] for row in logged(folder)] == [1, 2]


@pytest.mark.slow
def test_it_trains_as_the_command_does(trained, tmp_path):
    with write_episodes(tmp_path / "data") as writer:
        for x, y in zip(X, Y, strict=True):
            writer.add(x, y)
    flags = ["--steps=2", "--width=8", "--batch_size=2", "--regime=2,0,1", "--log_every=1"]
    snp.main([*flags, f"--data={tmp_path / 'data'}", f"--workdir={tmp_path / 'run'}"])
    ours, theirs = ([row["loss"] for row in logged(run)] for run in (trained[0], tmp_path / "run"))
    assert ours == theirs


def test_the_same_numbers_resume_the_run_and_others_are_refused(trained, capsys):
    folder, before = trained[0], snapshot(trained[0])
    assert train(X[..., 0].tolist(), Y[..., 0], workdir=folder).config.width == 8
    assert "at step 2 already" in capsys.readouterr().out
    with pytest.raises(UserError, match="holds a run on other data"):
        train(X, Y + 1, workdir=folder, steps=3)
    assert snapshot(folder) == before


def test_ragged_lists_are_stored_as_given(launches, tmp_path):
    x, y = [[[1, 2], None, [3]], [[], [4]]], [[[[5, 6], [7, 8]], None, [[9, 0]]], [[], [[1, 1]]]]
    with pytest.raises(KeyboardInterrupt):
        train(x, y, [[0, 1, 5], [0, 2]], workdir=tmp_path)
    [stored] = reader.stored_episodes(open_set(launches[0]["data"]), "train").as_numpy_iterator()
    assert stored["count"].tolist() == [2, 0, 1]
    assert stored["x"][..., 0].tolist() == [[1, 2], [0, 0], [3, 0]]
    assert stored["y"][0].tolist() == [[5, 6], [7, 8]]
    assert stored["action"].tolist() == [[0], [1], [5]]


def test_keywords_override_the_preset_wherever_they_stand(launches, tmp_path):
    pictures = np.zeros((*X.shape[:3], 16, 16, 3), np.uint8)
    with pytest.raises(KeyboardInterrupt):
        train(X, pictures, workdir=tmp_path, steps=np.int64(9), preset="smoke", start_from=None)
    assert (launches[0]["steps"], launches[0]["tower_depth"]) == (9, 8)
    assert "start_from" not in launches[0]


@pytest.mark.parametrize("preset", ["imported", "imported_map"])
def test_calibrated_cameras_give_the_scene_a_frame(preset, launches, tmp_path):
    rng, pictures = np.random.default_rng(0), np.zeros((2, 2, 3, 8, 8, 3), np.uint8)
    poses = Orbit(4, 0.3, 0.6).poses(rng.uniform(0, 6, 12)).reshape(2, 2, 3, 4, 4)
    x = viewpoints(poses, [[8, 0, 4], [0, 8, 4], [0, 0, 1]], 8)
    with pytest.raises(KeyboardInterrupt):
        train(x, pictures, workdir=tmp_path, preset=preset)
    stated = open_set(launches[0]["data"]).manifest.model
    assert (stated["camera_axes"], stated["scene_frame"].count(",")) == ("opencv", 12)


@pytest.mark.parametrize("nest", [np.asarray, list])
def test_without_x_pictures_are_from_a_fixed_camera(nest, launches, tmp_path):
    grey = np.random.default_rng(0).integers(0, 256, (2, 5, 6, 8), np.uint8)
    with pytest.raises(KeyboardInterrupt):
        train(None, nest(grey), workdir=tmp_path, image_size=8)
    [stored] = reader.stored_episodes(open_set(launches[0]["data"]), "train").as_numpy_iterator()
    assert stored["x"].tolist() == [[[0]]] * 5
    assert (stored["y"][:, 0, 1:7] == grey[0, ..., None]).all()
    assert (stored["y"][:, 0, [0, 7]] == 255).all()


@pytest.mark.parametrize(
    ("x", "flags", "stored"),
    [
        (None, {}, [[0, 1, 0], [1, 0, 0]]),
        (None, {"action_choices": 0}, [[1], [0]]),
        (np.ones((2, 2, 1)), {"action_choices": 4}, [[0, 1, 0, 0], [1, 0, 0, 0]]),
    ],
)
def test_integer_actions_may_be_choices(x, flags, stored, launches, tmp_path):
    pictures = np.zeros((2, 2, 1, 8, 8, 3), np.uint8)
    with pytest.raises(KeyboardInterrupt):
        train(x, pictures, [[1, 0], [2, 2]], workdir=tmp_path, **flags)
    [episode] = reader.stored_episodes(open_set(launches[0]["data"]), "train").as_numpy_iterator()
    assert episode["action"].tolist() == stored


@pytest.mark.slow
def test_it_trains_on_pictures(tmp_path):
    pictures = np.random.default_rng(0).integers(0, 256, (*X.shape[:3], 8, 8, 3), np.uint8)
    flags = {"image_size": 8, "draw_steps": 1, "renderer_steps": 1, "dropout_from": "never"}
    model = train(X, pictures, workdir=tmp_path, preset="smoke", canvas_feedback=False, **flags)
    assert model.shapes == {"x": (1,), "y": (8, 8, 3), "action": (0,)}
    assert np.isfinite(logged(tmp_path)[-1]["loss"])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"y": Y[:5]}, "same number of episodes"),
        ({"x": 3}, "arrays or lists of episodes"),
        ({"x": X[:, :, 0, 0], "y": Y[:, :, 0, 0]}, "Episode 0: x and y must"),
        ({"y": np.where(np.arange(12)[:, None, None, None] == 7, np.nan, Y)}, "Episode 7: y holds"),
        ({"y": np.zeros((*X.shape[:3], 8, 8, 3))}, "uint8"),
        ({"stepz": 3}, "stepz is not a setting"),
        ({"episodes": 3}, "episodes is not a setting"),
        ({"data": "other"}, "data is not a setting"),
        ({"steps": 2.5}, "steps"),
        ({"batch_size": 0}, "batch_size must be between"),
        ({"workdir": ""}, "workdir must name"),
    ],
)
def test_a_refusal_names_the_cause_and_leaves_the_folder_as_it_was(tmp_path, changes, cause):
    (tmp_path / "notes.txt").write_text("mine")
    before = snapshot(tmp_path)
    with pytest.raises(UserError, match=cause):
        train(**{"x": X, "y": Y, "workdir": tmp_path, "steps": 1} | changes)
    assert snapshot(tmp_path) == before


def test_a_users_own_episodes_folder_is_left_alone(tmp_path):
    (tmp_path / "episodes").mkdir()
    (tmp_path / "episodes/notes.txt").write_text("mine")
    with pytest.raises(UserError, match="episodes exists already"):
        train(X, Y, workdir=tmp_path)
    assert (tmp_path / "episodes/notes.txt").read_text() == "mine"


def test_the_packages_offer_their_names_and_commands_load_no_tensorflow():
    from trainers.forecasting import Forecaster, forecaster

    assert Forecaster is forecaster.Forecaster
    commands = "trainers.snp, trainers.tgqn, trainers.forecast, trainers.evaluate"
    program = f"import sys, {commands}; assert 'tensorflow' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
