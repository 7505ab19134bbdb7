"""The models in the package, on episodes that no training or tuning has seen."""

import json

import numpy as np
import pytest

import snp_tf
from data_pipelines.episodes import reader
from data_pipelines.episodes.generation import GeneratedSet
from data_pipelines.episodes.regimes import SplitSettings
from data_pipelines.worlds import WorldSettings
from data_pipelines.worlds.base import palette_index
from export import saved_model, weights
from snp_cli.flags import parse as parse_flags
from snp_tf.inference.metrics import Targets, real_only
from snp_tf.saving.runs import Run
from snp_tf.support import pretrained
from tests.helpers import CONFIGS, assert_refused, random_model
from tests.snp_cli.test_flags import parse
from trainers import evaluate, snp
from trainers.evaluation.hidden_face import measure_hidden_face
from trainers.presets import VECTOR_PRESETS
from trainers.training.settings import SCHEDULES

# The shapes' error varies most from episode to episode.
SCENES = {"shapes": 80, "cube": 10, "multi": 6}


def scores_on_card(name):
    card = json.loads((pretrained.folder_of(name) / "metrics.json").read_text())
    [run] = card["runs"].values()
    return card["conditions"]["source"], run["metrics"]


@pytest.mark.parametrize("name", [name for name in pretrained.NAMES if name not in SCENES])
def test_a_shipped_vector_model_scores_as_its_card_says(name, tmp_path):
    source, scores = scores_on_card(name)
    world = WorldSettings.pick(source | {"episodes": 64, "held_out": 64, "seed": 9001})
    split = SplitSettings(f"task_{world.task}")
    [((context, target, _), _)] = reader.held_out_batches(GeneratedSet(tmp_path, world), split, 64)
    model, targets = snp_tf.load(name), Targets(target)
    predicted = model.rollout(context.x, context.y, target.x, context_count=context.count)
    mean, stddev = (real_only(moment, target) for moment in predicted[:2])
    misses = (targets.y - mean) / stddev
    nll, error = targets.average(misses**2 / 2 + np.log(2.5066 * stddev)).estimate(slice(None))
    assert nll == pytest.approx(scores["nll"]["all"]["mean"], abs=min(0.3, 4 * error))
    assert np.mean(abs(misses) < 1.645) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("name", SCENES)
def test_a_shipped_scene_model_scores_as_its_card_says(name):
    """The margins allow for so few episodes. An untrained model's error is near 1."""
    (source, scores), episodes = scores_on_card(name), SCENES[name]
    model = snp_tf.load(name)
    settings = WorldSettings(source["world"], seed=9001)
    world = settings.make()
    arrays = [world.episode(settings.rng("test", i), 30, 5) for i in range(episodes)]
    x, y, action = (np.stack([episode[key] for episode in arrays]) for key in ("x", "y", "action"))
    count = np.random.default_rng(0).integers(1, 5, (episodes, 30)) * (np.arange(30) < 5)
    mean = model.rollout(
        x[:, :, :4], y[:, :, :4], x[:, :, 4:], context_count=count, action=action, seed=0
    ).mean
    truth = y[:, :, 4:] / np.float32(255)
    errors = np.square(mean - truth).mean((0, 2, 3, 4, 5)) / truth.var((0, 1, 2)).mean()
    area = np.mean(palette_index(mean[:, 25:]) >= 0) / np.mean(palette_index(truth[:, 25:]) >= 0)

    for window, steps in [("t=2-4", slice(2, 5)), ("t=5-9", slice(5, 10))]:
        assert errors[steps].mean() == pytest.approx(
            scores["relative_mse"][window]["mean"], rel=0.4
        )
    assert area == pytest.approx(scores["solid_area"]["t=25-29"]["mean"], abs=0.15)


@pytest.mark.parametrize("name", pretrained.NAMES)
def test_a_shipped_model_is_small_and_is_its_presets(name):
    folder = pretrained.folder_of(name)
    assert sum(path.stat().st_size for path in folder.rglob("*")) < 5e6
    config, training = Run(folder).read_settings()
    if name in SCENES:
        preset = parse(f"--preset={name}_quick")
    else:
        preset = parse_flags([f"--preset={name}_kalman"], "", snp.GROUPS, VECTOR_PRESETS, {})
    assert config == config.pick(config.sizes_for(config.data_shapes, training["length"]) | preset)
    # test_schedules.py compares the schedules, which a preset gives as shares of the run.
    for key in preset.keys() & training.keys() - set(SCHEDULES):
        assert training[key] == preset[key], key
    assert (folder / f"checkpoints/ckpt-{preset['steps']}.index").exists()
    assert not training["data"]


def test_the_shapes_are_found_again_after_a_thousand_blind_steps():
    world, stream = WorldSettings().make(), snp_tf.load("shapes").session(0)
    scene = world.simulate(np.random.default_rng(3), 1008)
    # No change of colour is left to come.
    scene = scene._replace(colour=scene.colour[[-1] * 1008])
    corners = np.stack(list(world.fixed_viewpoints().values()))
    views = world.render(scene, np.tile(corners, (1008, 1, 1)))
    for t, pictures in enumerate(views):
        stream.step(*([] if 4 <= t < 1004 else [corners, pictures]))
    truth = views[-1] / 255
    assert np.mean(np.square(stream.render(corners).mean - truth)) < 0.15 * truth.var()


def test_the_cube_guesses_at_a_hidden_face_and_keeps_it_once_shown():
    _, model = Run(pretrained.folder_of("cube")).load_model()
    world = WorldSettings("color_cube", seed=9002)
    tallies = measure_hidden_face(world.make(), model, [world.rng("test", i) for i in range(8)])
    painted, varied, kept = (tallies[n].amount.mean() for n in ("painted", "varied", "kept"))
    assert painted > 0.7
    assert varied > 0.4
    assert kept > 0.85


@pytest.mark.slow
def test_the_commands_take_a_pretrained_name(tmp_path):
    evaluate.main(["--pretrained=shapes", f"--output={tmp_path}", "--episodes=2", "--samples=2"])
    assert list(json.loads((tmp_path / "metrics.json").read_text())["runs"]) == ["shapes"]
    saved_model.main(["--pretrained=shapes", f"--output={tmp_path}"])
    assert (tmp_path / "1/saved_model.pb").exists()


def test_a_copy_of_the_weights_is_the_same_model(tmp_path):
    flags = [f"--workdir={pretrained.folder_of('shapes')}", f"--output={tmp_path / 'copy'}"]
    weights.main(flags)
    assert np.array_equal(*(snp_tf.load(run).start(0) for run in (tmp_path / "copy", "shapes")))
    assert_refused(weights.main, flags, "exists already", tmp_path)


def test_a_run_folder_at_hand_comes_before_a_shipped_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Run("shapes").write_settings(CONFIGS["snp"], {})
    Run("shapes").save(1, random_model(CONFIGS["snp"]), {})
    assert snp_tf.load("shapes").config == CONFIGS["snp"]


@pytest.mark.parametrize(
    ("command", "flags", "cause"),
    [
        (evaluate, ["--pretrained=shape", "--output={}"], "pretrained must be one of"),
        (evaluate, ["--pretrained=shapes", "--output={}", "--jitter_share=0"], "does not apply"),
        (saved_model, ["--output={}"], "Give one of"),
        (saved_model, ["--pretrained=shapes", "--workdir=run", "--output={}"], "Give one of"),
    ],
)
def test_refusals(command, flags, cause, tmp_path):
    assert_refused(command.main, [flag.format(tmp_path / "out") for flag in flags], cause, tmp_path)
