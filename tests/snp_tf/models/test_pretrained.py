"""The models in the package, on episodes that no training or tuning has seen."""

import dataclasses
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
from snp_tf.inference.scoring import Scorer
from snp_tf.saving.runs import Run
from snp_tf.support import pretrained
from tests.helpers import CONFIGS, assert_refused, random_model
from tests.snp_cli.test_flags import parse
from trainers import evaluate, snp
from trainers.evaluation.hidden_face import measure_hidden_face
from trainers.evaluation.summary import WINDOWS
from trainers.presets import VECTOR_PRESETS
from trainers.training.settings import SCHEDULES

# The episodes to score. The shapes' error varies most between them.
SCENES = {"shapes": 64, "cube": 16, "multi": 12}
OF_PRESETS = [name for name in pretrained.NAMES if name != "cartpole_swingup"]
CURVES = [name for name in OF_PRESETS if name not in [*SCENES, "tgqn_shapes"]]
# What docs/paper.md adds to the presets of some models.
TIMED = ["--minutes=45", "--steps=2147483647"]
FINE_TUNED = {"snp_a": ["--steps=4000", "--learning_rate=4e-4", "--seed=2"]}


def read_card(name):
    card = json.loads((pretrained.folder_of(name) / "metrics.json").read_text())
    [run] = card["runs"].values()
    return card["conditions"], run["metrics"]


def as_on_card(name, metric, span, episodes):
    """Within three standard errors of the difference between the card and so many new episodes."""
    conditions, metrics = read_card(name)
    mean, stderr = (metrics[metric][span][key] for key in ("mean", "stderr"))
    return pytest.approx(mean, abs=3 * stderr * (1 + conditions["episodes"] / episodes) ** 0.5)


@pytest.mark.slow
@pytest.mark.parametrize("name", CURVES)
def test_a_shipped_vector_model_scores_as_its_card_says(name, tmp_path):
    conditions, episodes = read_card(name)[0], 128
    fresh = {"episodes": episodes, "held_out": episodes, "seed": 9001}
    data = GeneratedSet(tmp_path, WorldSettings.pick(conditions["source"] | fresh))
    [batch] = reader.held_out_batches(data, SplitSettings(conditions["regime"]), episodes)
    _, model = Run.named(name).load_model()
    tallies = Scorer(model, conditions["samples"])(*batch).tallies
    for metric in ("nll", "crps", "coverage_90"):
        found, _ = tallies[metric].estimate(slice(None))
        assert found == as_on_card(name, metric, "all", episodes), metric


def two_samples(model, settings, episodes, length):
    """They see one to four views at t = 0-4. Returns them [2, E, T, ...], and the truth."""
    world = settings.make()
    arrays = [world.episode(settings.rng("test", i), length, 5) for i in range(episodes)]
    x, y, action = (np.stack([episode[key] for episode in arrays]) for key in ("x", "y", "action"))
    count = np.random.default_rng(0).integers(1, 5, (episodes, length)) * (np.arange(length) < 5)
    views = x[:, :, :4], y[:, :, :4], x[:, :, 4:]
    rollouts = [model.rollout(*views, context_count=count, action=action, seed=k) for k in (0, 1)]
    samples = np.stack([rollout.mean for rollout in rollouts])
    return samples[:, :, :, 0].clip(0, 1), y[:, :, 4] / np.float32(255)


def by_step(differences):
    return np.square(differences).reshape(-1, *differences.shape[-4:]).mean((0, 2, 3, 4))


@pytest.mark.slow
@pytest.mark.parametrize("name", SCENES)
def test_a_shipped_scene_model_scores_as_its_card_says_and_is_as_unsure_as_it_is_wrong(name):
    source, model, episodes = read_card(name)[0]["source"], snp_tf.load(name), SCENES[name]
    settings = WorldSettings(source["world"], image_size=source["image_size"], seed=9001)
    samples, truth = two_samples(model, settings, episodes, 30)
    error, apart = by_step(samples - truth), by_step(samples[0] - samples[1])
    for window, steps in WINDOWS.items():
        assert error[steps].mean() == as_on_card(name, "mse", window, episodes), window
    areas = [np.mean(palette_index(late) >= 0) for late in (samples[:, :, 25:], truth[:, 25:])]
    assert areas[0] / areas[1] == as_on_card(name, "solid_area", "t=25-29", episodes)

    if "jitter" in source:
        samples, truth = two_samples(model, dataclasses.replace(settings, jitter=True), 16, 10)
        error, apart = by_step(samples - truth), by_step(samples[0] - samples[1])
    assert 0.6 < apart[5:10].sum() / error[5:10].sum() < 1.3


@pytest.mark.slow
def test_the_papers_tgqn_scores_as_its_card_says_and_its_samples_differ():
    settings, episodes = WorldSettings(image_size=32, seed=9001), 64
    samples, truth = two_samples(snp_tf.load("tgqn_shapes"), settings, episodes, 30)
    error, apart = by_step(samples - truth), by_step(samples[0] - samples[1])
    for window, steps in WINDOWS.items():
        assert error[steps].mean() == as_on_card("tgqn_shapes", "mse", window, episodes), window
    spread = apart[5:10].sum() / error[5:10].sum()
    assert spread == as_on_card("tgqn_shapes", "spread", "t=5-9", episodes)
    of_mean_picture = by_step(truth - truth.mean((0, 1)))
    assert by_step(samples.mean(0) - truth)[5:10].sum() < 0.8 * of_mean_picture[5:10].sum()


@pytest.mark.parametrize("name", pretrained.NAMES)
def test_a_shipped_model_is_small(name):
    assert sum(path.stat().st_size for path in pretrained.folder_of(name).rglob("*")) < 5e6


@pytest.mark.parametrize("name", OF_PRESETS)
def test_a_shipped_model_is_its_presets(name):
    folder = pretrained.folder_of(name)
    config, training = Run(folder).read_settings()
    if name in SCENES:
        preset = parse(f"--preset={name}_quick")
    elif name == "tgqn_shapes":
        preset = parse("--preset=shapes_hour", *TIMED)
    else:
        arguments = [f"--preset=gp_{training['task']}_{config.model}", *FINE_TUNED.get(name, [])]
        preset = parse_flags(arguments, "", snp.GROUPS, VECTOR_PRESETS, {})
    # The paper's tasks are learned in the paper's units.
    length = training["trained_on"]["length"]
    usual = config.sizes_for(config.data_shapes, length) | {"standardise": False}
    assert config == config.pick(usual | preset)
    # test_schedules.py compares the schedules, which a preset gives as shares of the run.
    for key in preset.keys() & training.keys() - set(SCHEDULES):
        assert training[key] == preset[key], key
    assert "minutes" in preset or (folder / f"checkpoints/ckpt-{preset['steps']}.index").exists()
    assert not training["data"]


@pytest.mark.slow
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


@pytest.mark.slow
def test_the_cube_guesses_at_a_hidden_face_and_keeps_it_once_shown():
    _, model = Run(pretrained.folder_of("cube")).load_model()
    world = WorldSettings("color_cube", seed=9002)
    tallies = measure_hidden_face(world.make(), model, [world.rng("test", i) for i in range(8)])
    painted, varied, kept = (tallies[n].amount.mean() for n in ("painted", "varied", "kept"))
    assert painted > 0.8
    assert varied > 0.4
    assert kept > 0.9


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
