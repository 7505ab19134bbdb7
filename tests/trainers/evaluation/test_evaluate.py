"""Training, evaluating and exporting from the command line, over the models and worlds."""

import base64
import html.parser
import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from data_pipelines import generate
from data_pipelines.episodes import reader
from data_pipelines.episodes.episode_set import open_set
from data_pipelines.episodes.regimes import SplitSettings
from data_pipelines.writer import write_episodes
from export import saved_model
from snp_tf.episode import Sets
from snp_tf.inference.metrics import Targets
from snp_tf.support.errors import UserError
from snp_tf.support.storage import Location
from tests.helpers import assert_refused
from trainers import evaluate, snp, tgqn
from trainers.evaluation import report
from trainers.evaluation.baselines import empty_scene, episode_median, last_observation
from trainers.evaluation.folder import check_replaceable
from trainers.evaluation.settings import EvaluationSettings

pytestmark = pytest.mark.slow

SMALL = ["--draw_steps=1", "--nocanvas_feedback", "--dropout_from=never"]
QUICK = ["--episodes=2", "--samples=2"]
ON_A_MAP = ["--design=map", "--camera=ring"]
ODD_NAME = "_<img src=x>$^^$"
SHARED = {"nll", "sequence_nll", "elbo", "reconstruction", "kl", "mse", "context_gain"}
SHARED |= {"relative_mse", "relative_mse_of_mean"}
OF_PICTURES = {"psnr", "mean_error", "relative_mean_error", "spread"}


def read(folder):
    return json.loads((folder / "metrics.json").read_text(), parse_constant=pytest.fail)


def images(page):
    found, parser = [], html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.extend(
        value for name, value in attributes if name in ("src", "href")
    )
    parser.feed(page.read_text())
    return [base64.b64decode(url.removeprefix("data:").split(";base64,")[1]) for url in found]


def assert_protected(output):
    """Without metrics.json beside it, each file that an evaluation writes is taken for a user's."""
    for file in list(output.iterdir()):
        (alone := output.with_name(f"only {file.name}")).mkdir()
        (alone / file.name).write_text("mine")
        with pytest.raises(UserError, match="exists already"):
            check_replaceable(Location(alone))
    check_replaceable(Location(output))


def served(run):
    saved_model.main([f"--workdir={run}", f"--output={run / 'export'}"])
    return tf.saved_model.load(run / "export/1").signatures["serving_default"]


@pytest.mark.parametrize(
    ("model", "flags", "actions", "extra"),
    [
        ("tgqn", ["--world=color_cube"], 6, {"hidden_face.png"}),
        ("gqn", ["--world=multi_object", "--jitter", "--regime=tracking", *ON_A_MAP], 12, set()),
        ("gqn", ["--world=color_shapes"], 0, set()),
    ],
)
def test_a_scene_model_trains_evaluates_and_exports(tmp_path, model, flags, actions, extra):
    tgqn.main(["--preset=smoke", *SMALL, f"--model={model}", *flags, f"--workdir={tmp_path}"])
    evaluate.main([f"--workdir={tmp_path}", *QUICK])
    output = tmp_path / "evaluation"
    summary = read(output)
    (run,) = summary["runs"].values()
    assert (run["model"], run["step"], run["training_length"]) == (model, 4, 6)
    assert set(run["metrics"]) == SHARED | OF_PICTURES | {"recall_mse", "solid_area"}
    assert ("colour_changes" in run) == ("--world=color_shapes" in flags)
    assert ("hidden_face" in run) == bool(extra)
    mse, psnr = (run["metrics"][name] for name in ("mse", "psnr"))
    assert len(mse["by_step"]["mean"]) == 30
    assert mse["inside"]["mean"] == pytest.approx(np.mean(mse["by_step"]["mean"][:6]))
    assert mse["beyond"]["mean"] == pytest.approx(np.mean(mse["by_step"]["mean"][6:]))
    assert mse["t=25-29"]["mean"] == pytest.approx(np.mean(mse["by_step"]["mean"][25:]))
    assert 10 ** (-psnr["all"]["mean"] / 10) == pytest.approx(mse["all"]["mean"])

    mean, background = (summary["baselines"][name]["metrics"] for name in ("mean", "background"))
    assert mean["relative_mse"]["all"] == {"mean": 1.0, "stderr": 0.0}
    assert background["mean_error"]["t=10-19"] == {"mean": 1.0, "stderr": 0.0}
    assert background["recall_mse"]["all"]["mean"] > 3 * background["mse"]["all"]["mean"]

    figures = {"errors.png", "rollouts.gif", "rollouts.png", "resynchronisation.png"} | extra
    assert {path.name for path in output.iterdir()} == figures | {"metrics.json", "report.html"}
    assert set(images(output / "report.html")) == {(output / f).read_bytes() for f in figures}
    assert Image.open(output / "rollouts.gif").n_frames == 30
    assert_protected(output)

    inputs = served(tmp_path).structured_input_signature[1]
    assert (inputs["action"].shape[-1] if "action" in inputs else 0) == actions


def test_a_fixed_cameras_video_trains_and_is_scored_after_its_first_five_frames(tmp_path, capsys):
    """A white dot crosses a grey picture, in films of different lengths."""
    with write_episodes(tmp_path / "data") as writer:
        for length in [10, 10, 3, 8, 10, 7]:
            y = np.full((length, 1, 16, 16, 3), 100, np.uint8)
            y[range(length), 0, length, range(length)] = 255
            writer.add(np.zeros((length, 1, 1)), y, split="test" if length > 7 else "train")
    run = tmp_path / "run"
    tgqn.main(["--preset=smoke", *SMALL, f"--data={tmp_path / 'data'}", f"--workdir={run}"])
    evaluate.main([f"--workdir={run}", "--samples=2"])
    summary = read(run / "evaluation")
    assert summary["conditions"]["regime"] == "video"
    mse = summary["runs"]["run"]["metrics"]["mse"]
    assert [value is None for value in mse["by_step"]["mean"]] == [True] * 5 + [False] * 5
    # The last frame seen has the dot in the wrong place, and lacks it in the right one.
    repeated = summary["baselines"]["last_observation"]["metrics"]["mse"]["t=5-9"]["mean"]
    assert repeated == pytest.approx(2 * (155 / 255) ** 2 / 16**2)
    assert len(images(run / "evaluation/report.html")) == 2

    # The episode's median has no dot, so it is the true background.
    metrics = summary["runs"]["run"]["metrics"]
    error, spread = (metrics[name]["t=5-9"]["mean"] for name in ("mean_error", "spread"))
    assert "median of the nearest" in metrics["mean_error"]["unit"]
    assert error * repeated / 2 == pytest.approx(mse["all"]["mean"] * (1 - spread / 2), rel=0.01)
    shown = report.with_error(metrics["mean_error"]["t=5-9"])
    assert f"): t=5-9 {shown}\n" in capsys.readouterr().out
    assert shown in (run / "evaluation/report.html").read_text()


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """An SNP on stored episodes of task (b), and an NP that generates the same."""
    folder, world = tmp_path_factory.mktemp("runs"), ["--world=gp", "--task=b", "--episodes=24"]
    generate.main([*world, "--held_out=6", f"--output={folder / 'data'}"])
    snp.main(["--preset=smoke", f"--data={folder / 'data'}", f"--workdir={folder / 'snp'}"])
    snp.main(["--preset=smoke", *world, "--model=np", f"--workdir={folder / ODD_NAME}"])
    return folder


def test_runs_are_compared_on_the_same_episodes_and_their_names_stay_text(runs, tmp_path):
    twin = shutil.copytree(runs / "snp", tmp_path / "twin")
    flags = [f"--workdir={runs / 'snp'},{twin}", f"--workdir={runs / ODD_NAME}", *QUICK]
    evaluate.main([*flags, f"--output={tmp_path / 'out'}"])
    summary = read(tmp_path / "out")
    assert list(summary["runs"]) == ["snp", "twin", ODD_NAME]
    assert (summary["conditions"]["regime"], summary["conditions"]["length"]) == ("task_b", 25)
    first, same, other = (run["metrics"] for run in summary["runs"].values())
    assert set(first) == SHARED | {"rmse", "crps", "coverage_90"}
    assert first == same != other
    assert first["context_gain"]["beyond"] == {"mean": None, "stderr": None}
    assert len(images(tmp_path / "out/report.html")) == 2
    assert "_&lt;img src=x&gt;" in (tmp_path / "out/report.html").read_text()
    assert_protected(tmp_path / "out")


@pytest.mark.parametrize("name", ["report.html", "metrics.json", "rollouts_1.png"])
def test_a_users_file_is_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text('{"accuracy": 0.9}')
    flags = ["--pretrained=gp_a", *QUICK, f"--output={tmp_path}"]
    assert_refused(evaluate.main, flags, f"{name} exists already", tmp_path)


def test_commas_separate_runs_unless_they_are_in_a_folders_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lr=1e-3,w=8").mkdir()
    folders, _ = EvaluationSettings(workdir=("lr=1e-3,w=8", "a,b"), output="out").folders()
    assert folders == ["lr=1e-3,w=8", "a", "b"]


def test_a_pretrained_model_needs_no_output():
    assert str(EvaluationSettings(pretrained=("gp_a",)).folders()[1]) == "gp_a_evaluation"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "--workdir is required"),
        (["--pretrained=gp_a,gp_b"], "--output is required"),
        (["--pretrained=gp_z"], "pretrained must be one of"),
    ],
)
def test_missing_flags_are_named(flags, cause, tmp_path):
    assert_refused(evaluate.main, flags, cause, tmp_path)


def test_stored_episodes_under_a_script_give_the_baselines_own_errors(runs, tmp_path, capsys):
    # An earlier evaluation is replaced.
    (tmp_path / "metrics.json").write_text('{"format": "snp-tf evaluation", "version": 1}')
    (tmp_path / "report.html").write_text("Beyond the training length")
    flags = [f"--data={runs / 'data'}", "--regime=0,3,0,1", "--samples=2", "--targets=7"]
    evaluate.main([f"--workdir={runs / 'snp'}", *flags, f"--output={tmp_path}"])
    summary, data = read(tmp_path), open_set(runs / "data")
    gain = summary["runs"]["snp"]["metrics"]["context_gain"]["by_step"]["mean"]
    assert [t for t, value in enumerate(gain) if value is not None] == [1, 3]

    mean = np.mean([arrays["y"] for arrays in reader.stored_episodes(data, "train")])
    ((episode, _),) = reader.held_out_batches(data, SplitSettings("0,3,0,1", 7), 6)
    errors = np.square(episode.target.y - mean).mean((1, 2, 3))
    expected = {"mean": errors.mean(), "stderr": errors.std(ddof=1) / 6**0.5}
    assert summary["baselines"]["mean"]["metrics"]["mse"]["all"] == pytest.approx(expected, 1e-4)
    assert "Beyond the training length" not in (tmp_path / "report.html").read_text()
    assert "Scoring 6 of 6 held-out episodes of 20 steps" in capsys.readouterr().out


def test_a_run_is_evaluated_without_its_data_and_one_of_release_0_1_with_it(runs, tmp_path):
    def edited(name, change):
        run = shutil.copytree(runs / "snp", tmp_path / name)
        settings = json.loads((run / "config.json").read_text())
        change(settings["training"])
        (run / "config.json").write_text(json.dumps(settings))
        evaluate.main([f"--workdir={run}", *QUICK])
        return read(run / "evaluation")

    # A comma in the name of a folder does not make two runs of it.
    moved = edited("lr=1e-3,w=8", lambda training: training.update(data="/absent"))
    older = edited("older", lambda training: training.pop("trained_on"))
    assert (moved["runs"]["lr=1e-3,w=8"], moved["baselines"]) == (
        older["runs"]["older"],
        older["baselines"],
    )


@pytest.mark.parametrize("name", ["snp", ODD_NAME])
def test_a_regression_run_exports_a_mean_and_a_stddev(runs, name):
    assert set(served(runs / name).structured_outputs) == {"mean", "stddev", "state"}


def test_last_observation_is_the_nearest_point_of_the_latest_context():
    x = np.float32([[[9, 9, 9], [0, 5, 1], [9, 9, 9], [7, 1, 1]]])[..., None]
    context = Sets(tf.constant(x), tf.constant(10 * x), tf.constant([[0, 2, 0, 1]]))
    queries = tf.constant(np.tile(np.float32([[1], [4]]), (1, 4, 1, 1)))
    targets = Targets(Sets(queries, queries, tf.constant([[1, 2, 2, 1]])))
    predicted = last_observation(context, targets, before_any=np.float32([-1]))
    assert predicted[:, 0].tolist() == [-1, 0, 50, 0, 50, 70]


def test_an_episodes_median_is_of_the_same_camera_at_other_steps():
    """Two cameras film 19 steps. The second episode has one step, and so no others."""
    x = np.tile(np.float32([[0], [1]]), (2, 19, 1, 1))
    y = x + 10 * (np.arange(19) % 7 == 0)[:, None, None].astype("float32")
    count = tf.constant([[2] * 19, [2] + [0] * 18])
    targets = Targets(Sets(tf.constant(x), tf.constant(y), count))
    context = Sets(tf.constant(x), tf.constant(y), 0 * count)
    predicted = episode_median(context, targets, if_alone=np.float32([-1]))
    assert predicted[:, 0].tolist() == [0, 1] * 19 + [-1, -1]


def test_the_empty_scene_is_the_true_one_or_else_the_best_stand_in():
    errors = {"mean": 2.0, "last_observation": 0.1}
    assert empty_scene(errors | {"background": 3.0}) == "background"
    assert (
        empty_scene(errors | {"training_median": 1.0, "episode_median": 3.0}) == "training_median"
    )


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--workdir={runs}/data", "data is not a run folder"),
        ("--workdir={runs}/snp/../snp", "the same run twice"),
        ("--samples=1", "samples must be between 2 and"),
        ("--regime=often", "regime must be one of prediction"),
        ("--regime=100", "needs at least 101 views"),
        ("--data={runs}/data --jitter_share=0", "not stored ones"),
        ("--data={runs}/absent", "has no manifest.json"),
        ("--data={here}/pictures", "pictures, which need trainers.tgqn"),
        ("--workdir={here}/task_a", "differ in regime: task_b, and task_a. Choose with --regime"),
        ("--workdir={here}/task_a --regime=task_b", "differ in world"),
        ("--workdir={here}/task_a --output=", "--output is required"),
    ],
)
def test_an_impossible_evaluation_is_refused(runs, tmp_path, flags, cause):
    generate.main(["--episodes=2", "--image_size=8", f"--output={tmp_path / 'pictures'}"])
    settings = shutil.copytree(runs / "snp", tmp_path / "task_a") / "config.json"
    settings.write_text(settings.read_text().replace('b"', 'a"'))
    flags = flags.format(runs=runs, here=tmp_path).split()
    flags = [f"--workdir={runs / 'snp'}", f"--output={tmp_path / 'out'}", *flags]
    assert_refused(evaluate.main, flags, cause, tmp_path)


@pytest.mark.parametrize(
    ("trainer", "flags", "cause"),
    [
        (tgqn, "--world=gp", "Vectors need trainers.snp"),
        (tgqn, "--jitter", "jitter does not apply to the color_shapes world"),
        (tgqn, "--preset=gp_a", "preset must be one of"),
        (tgqn, "--workdir={runs}/snp", "holds a snp model, which another command made"),
        (snp, "--world=color_shapes", "pictures, which need trainers.tgqn"),
        (snp, "--model=gqn", "one of snp, np"),
        (snp, "--views=50", "task_a regime needs at least 51 views"),
        (snp, "--x_size=2", "world gp, which has x_size=1 (not 2)"),
    ],
)
def test_a_world_or_model_of_the_wrong_kind_is_refused(runs, tmp_path, trainer, flags, cause):
    flags = [f"--workdir={tmp_path / 'run'}", flags.format(runs=runs)]
    assert_refused(trainer.main, flags, cause, tmp_path)


def test_minutes_end_a_run_with_a_checkpoint(tmp_path, capsys):
    flags = ["--preset=smoke", "--steps=999", "--minutes=1e-6", f"--workdir={tmp_path}"]
    snp.main(flags)
    assert "Devices: CPU:0. TensorFlow found no GPU." in capsys.readouterr().out
    assert (tmp_path / "checkpoints/ckpt-1.index").exists()
    snp.main(flags)
    assert "at step 1 already. Raise --minutes" in capsys.readouterr().out
