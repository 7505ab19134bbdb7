"""trainers.control, from the first episode to a served controller."""

import contextlib
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import snp_tf
from data_pipelines.environments import Environment, EnvironmentSettings
from data_pipelines.episodes.episode_set import open_set
from data_pipelines.episodes.reader import stored_episodes, trimmed
from export import saved_model
from export.client import connect
from snp_tf.support import pretrained
from tests.export import stand_in
from tests.export.examples import assert_warms_up
from tests.export.loader import Loaded
from tests.helpers import assert_refused, logged, snapshot
from tests.trainers.controlling import tiny
from trainers import control, evaluate
from trainers.controlling import playing
from trainers.controlling.replay import Replay

SMALL = ["--width=48", "--batch_size=64", "--horizon=4", "--candidates=32", "--iterations=2"]


def environment(name, **settings):
    return Environment(EnvironmentSettings(name, **settings), tiny.SIDE)


def stored(run):
    data = open_set(run / "episodes")
    data.verify(decode_all=True)
    return list(map(trimmed, stored_episodes(data, "train").as_numpy_iterator()))


def returns_of(output, *flags):
    control.main([f"--output={output}", *flags])
    return json.loads((output / "returns.json").read_text())["returns"]


@pytest.fixture(scope="module")
def chase(tmp_path_factory):
    run = tmp_path_factory.mktemp("chase")
    # With fewer steps, a processor's rounding decides whether rewards are learned well enough.
    flags = ["--env=Chase-v0", f"--image_size={tiny.SIDE}", "--steps=1500", "--updates=1", *SMALL]
    control.main([*flags, f"--workdir={run}"])
    return run


@pytest.mark.slow
def test_a_tiny_environment_is_learned_from_its_pictures(chase, tmp_path):
    env, rng = environment("Chase-v0"), np.random.default_rng(0)
    at_random = [playing.play(env, playing.at_random(env.actions, rng), rng) for _ in range(300)]
    returns = returns_of(tmp_path, f"--workdir={chase}", "--episodes=30", "--seed=1")
    assert len(returns) == 30
    assert np.mean(returns) > 4 * np.mean([episode.total_reward for episode in at_random])
    for folder in chase, tmp_path:
        assert (folder / "episode.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_it_steers_to_a_goal_picture_that_earns_nothing(chase):
    stream, dot, action = snp_tf.load(chase).session(0), np.array([1, 1]), np.zeros(5)
    for _ in range(8):
        stream.step([0.0], [tiny.picture(dot, (0, 1))], action=action)
        action = stream.act(goal=tiny.picture((4, 3), (0, 1)))
        dot = np.clip(dot + tiny.MOVES[action.argmax()], 0, 5)
    assert dot.tolist() == [4, 3]


@pytest.mark.slow
def test_a_served_model_controls_and_predicts_rewards(chase, tmp_path):
    saved_model.main([f"--workdir={chase}", f"--output={tmp_path}"])
    env, local = environment("Chase-v0"), snp_tf.load(chase)

    def play(model):
        rng = np.random.default_rng(2)
        return playing.play(env, playing.planned(model, rng), rng)

    episode, serve = play(local), Loaded(tmp_path / "1")
    with contextlib.closing(serve), stand_in.serving(serve) as addresses:
        assert_warms_up(serve)
        for client in map(connect, addresses.values()):
            assert play(client).total_reward == pytest.approx(episode.total_reward, abs=1)
            x, y = episode.x[None], episode.y[None, :, None]
            predicted = client.rollout(x, y, x, action=episode.action[None])
            assert abs(predicted.reward[0] - episode.reward)[1:].mean() < 0.25
            assert predicted.end.max() < 0.1
            assert client.session(0).act(goal=episode.y[0]).sum() == 1
    assert episode.total_reward >= 6


@pytest.mark.slow
def test_a_killed_run_keeps_every_episode_and_learns_to_stay_short_of_the_end(tmp_path):
    run, log = tmp_path / "run", tmp_path / "run/metrics.jsonl"
    flags = [f"--env={tiny.__name__}:Cliff-v0", "--steps=700", "--updates=2", *SMALL]
    command = [sys.executable, "-m", "trainers.control", *flags, f"--workdir={run}"]
    with subprocess.Popen([*command, "--checkpoint_seconds=1"], cwd=Path(__file__).parents[3]) as p:
        while not (log.exists() and log.read_text().count("\n") > 30):
            assert p.poll() is None
            time.sleep(0.02)
        p.kill()
    # The last line may be that of an episode which was about to be stored.
    before = log.read_text().splitlines()[:-1]

    control.main([f"--workdir={run}", "--repeat=0"])
    episodes = stored(run)
    assert log.read_text().splitlines()[: len(before)] == before
    assert [row["return"] for row in logged(run)] == pytest.approx(
        [episode["reward"].sum() for episode in episodes], abs=1e-3
    )
    assert sum(len(episode["end"]) - 1 for episode in episodes) == 700
    # Running straight to the end earns about 30, and waiting just short of it about 100.
    assert np.mean(returns_of(tmp_path / "played", f"--workdir={run}")) > 70

    finished = snapshot(run)
    control.main([f"--workdir={run}"])
    assert snapshot(run) == finished
    assert_refused(control.main, [f"--workdir={run}", "--repeat=2"], "repeat=1 (not 2)", tmp_path)
    shutil.rmtree(run / "episodes")
    assert_refused(control.main, [f"--workdir={run}"], "has lost its episodes", tmp_path)


@pytest.mark.slow
def test_the_shipped_controller_plays_as_its_card_says(tmp_path):
    card = json.loads((pretrained.folder_of("cartpole_swingup") / "returns.json").read_text())
    returns = returns_of(tmp_path, "--pretrained=cartpole_swingup", "--episodes=4", "--seed=9001")
    stderr = np.std(card["returns"], ddof=1) * (1 / 4 + 1 / len(card["returns"])) ** 0.5
    assert np.mean(returns) == pytest.approx(card["mean"], abs=3 * stderr)


def test_a_held_action_adds_its_rewards_and_stops_at_the_end():
    env = environment("Cliff-v0", repeat=2)
    episode = playing.play(env, lambda *_: np.float32([2]), np.random.default_rng(0))
    start = episode.y[0, 0]
    places = np.arange(start + 2, 12, 2)
    assert episode.total_reward == pytest.approx(places.sum())
    assert episode.reward[:2] == pytest.approx([0, places[:2].sum()])
    assert episode.end.tolist() == [0] * -(-len(places) // 2) + [1]
    # A time limit is no end.
    assert not playing.play(env, lambda *_: np.float32([0]), np.random.default_rng(0)).end.any()


def test_a_stretch_stays_within_its_episode():
    replay = Replay()
    for first, length in [(0, 3), (100, 9), (200, 2)]:
        steps = np.arange(first, first + length, dtype=np.float32)
        replay.add(playing.Played(steps[:, None], steps[:, None], steps, 0 * steps), steps[:, None])
    batch = replay.sample(200, np.random.default_rng(0))
    found = {(*z[:, 0], *real) for z, real in zip(batch.z, batch.real, strict=True)}
    assert len(found) == 2 + 8 + 1
    assert found >= {(0, 0, 1, 2, 2, 2, 1, 1, 0, 0), (102, 103, 104, 105, 106, 107, 1, 1, 1, 1)}
    assert np.array_equal(batch.outcome.reward, batch.z[..., 0])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--env=Chace-v0"], "Did you mean: `Chase`?"),
        (["--env=absent:Chase-v0"], "No module named 'absent'"),
        (["--env=a:b:c"], "Cannot make the environment"),
        (["--env=Keys-v0"], "actions of Keys-v0 are MultiBinary"),
        (["--env=Endless-v0"], "bounded Box"),
        (["--env=Words-v0"], "observations of Words-v0 are Sequence"),
        (["--env=Cliff-v0", "--observe=camera"], "render"),
        (["--env=Cliff-v0", "--episodes=3"], "--episodes is for playing"),
        (["--env=Cliff-v0", "--y_size=3"], "Unknown command line flag"),
        (["--output=played", "--steps=5"], "--steps is for training"),
        (["--output=played"], "is not a run folder"),
        ([], "--env is required"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(flags, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_refused(control.main, ["--workdir=run", *flags], cause, tmp_path)


@pytest.mark.parametrize(
    ("module", "env", "cure"),
    [
        ("gymnasium.spaces", "Cliff-v0", "snp-tf[control]"),
        ("dm_control", "dm_control/reacher-easy-v0", "--no-deps dm_control"),
    ],
)
def test_a_missing_package_is_named(module, env, cure, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    flags = [f"--env={env}", "--observe=own", f"--workdir={tmp_path}"]
    assert_refused(control.main, flags, cure, tmp_path)


def test_other_files_and_other_models_are_left_alone(tmp_path):
    (tmp_path / "episode.png").write_text("mine")
    shipped, output = "--pretrained=cartpole_swingup", f"--output={tmp_path / 'new'}"
    assert_refused(control.main, ["--env=Cliff-v0", f"--workdir={tmp_path}"], "not empty", tmp_path)
    assert_refused(control.main, [shipped, f"--output={tmp_path}"], "exists already", tmp_path)
    reacher = "--env=dm_control/reacher-easy-v0"
    assert_refused(control.main, [shipped, output, reacher], "action_size=2 (not 1)", tmp_path)
    assert_refused(control.main, ["--pretrained=gp_a", output], "another command", tmp_path)
    assert_refused(evaluate.main, [shipped, output], "trainers.control", tmp_path)
