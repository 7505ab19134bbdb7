"""Episodes with rewards and ends, and the models that are trained on them."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf

from data_pipelines.episodes.episode_set import open_set
from data_pipelines.episodes.growing import GrowingSet
from data_pipelines.episodes.manifest import Manifest
from data_pipelines.episodes.packing import pack
from data_pipelines.episodes.reader import RewardedBatch
from data_pipelines.writer import write_episodes
from snp_tf.episode import Outcome
from snp_tf.inference.local import LocalPredictor
from snp_tf.saving.weights import named_weights
from snp_tf.support.errors import UserError
from snp_tf.support.storage import Location
from tests.data_pipelines.importing.inputs import PIXELS, assert_import_refused, imported
from tests.helpers import CONFIGS, random_episode, seeds_for
from trainers import train
from trainers.training.learner import Learner
from trainers.training.settings import TrainingSettings

X, Y = np.zeros((3, 1, 1)), np.ones((3, 1, 2))


def pushes(episodes, rng):
    """A point is pushed along a line 4 times. It earns 100 times its place, and ends above 0."""
    action = rng.uniform(-2, 2, (episodes, 4, 1))
    place = action.cumsum(1)
    end = np.zeros((episodes, 4))
    end[:, -1] = place[:, -1, 0] > 0
    return 0 * place[:, :, None], place[:, :, None], action, 100 * place[..., 0], end


@pytest.mark.slow
def test_a_vector_model_learns_what_actions_do_and_earn(tmp_path):
    rng = np.random.default_rng(0)
    x, y, action, reward, end = pushes(1000, rng)
    flags = {"width": 24, "steps": 600, "batch_size": 32, "optimizer": "muon", "horizon": 2}
    flags |= {"learning_rate": 6e-3, "decay_steps": "100%", "regime": "tracking"}
    model = train(x, y, action, reward=reward, end=end, workdir=tmp_path, **flags)

    x, y, action, reward, end = pushes(200, rng)
    blind = model.rollout(x, y, x, context_count=np.zeros((200, 4), int), action=action, seed=0)
    assert np.mean((blind.mean - y) ** 2) < 0.1 * y.var()
    assert np.mean((blind.reward - reward) ** 2) < 0.1 * reward.var()
    assert np.mean((blind.end[:, -1] > 0.5) == end[:, -1]) > 0.8
    stream = model.session(0)
    stream.step(action=[-1.0])
    assert stream.render([0.0]).reward == pytest.approx(-100, abs=50)
    assert 1.5 < stream.act()[0] <= 2
    with pytest.raises(UserError, match="cannot plan for a goal"):
        stream.act(goal=[1.0])


def four_updates(config):
    """On one batch, in which every step earns 2. Returns the model and the metrics."""
    settings = TrainingSettings(batch_size=2, learning_rate=1e-2, warm_up_steps=9, clip_norm=1e12)
    episode, ones, learner = (
        random_episode(config),
        tf.ones([2, 3]),
        Learner(config.build, settings),
    )
    batch = RewardedBatch(episode, seeds_for(episode), Outcome(2 * ones, 0 * ones))
    return learner.model, [learner.update([batch]) for _ in range(4)]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tgqn", "parts", "np"])
def test_any_design_learns_outcomes_and_can_act(name):
    rewarded = {"action_size": 2, "reward_size": "2", "action_space": "one_hot", "candidates": 8}
    model, rows = four_updates(config := dataclasses.replace(CONFIGS[name], **rewarded))
    assert rows[0]["reward_error"] == pytest.approx(1, abs=0.2)
    assert min(row["reward_error"] for row in rows) < 0.5
    assert sorted(LocalPredictor(config, model).session(0).act()) == [0, 1]
    if name == "np":
        plain, _ = four_updates(dataclasses.replace(config, reward_size=""))
        for path, weight in named_weights(plain).items():
            assert np.allclose(named_weights(model)[path], weight, atol=2e-3), path


def test_the_manifest_says_what_actions_and_rewards_there_are(tmp_path):
    for name, action in [("amounts", [[0, 0], [1, 3], [-2, 4]]), ("choices", np.eye(3)[:, 1:])]:
        with write_episodes(tmp_path / name) as writer:
            writer.add(X, Y, action, "train", reward=[0, -5, 2])
            writer.add(X, Y, 9 * np.array(action), "test", reward=[0, 50, 2], end=[0, 0, True])
            if name == "choices":
                writer.add(X[:1], Y[:1], [[0, 0]], "train", reward=[0])
    assert open_set(tmp_path / "amounts").manifest.model == {
        "reward_size": "5",
        "action_sizes": "2,4",
        "action_space": "-2,3,1,4",
    }
    assert open_set(tmp_path / "choices").manifest.model["action_space"] == "one_hot"


@pytest.mark.parametrize(
    ("outcomes", "cause"),
    [
        ({"reward": [1, 2]}, "one number for each of the 3 steps"),
        ({"reward": 1.0}, "one number for each of the 3 steps"),
        ({"reward": [1, 2, np.nan]}, "reward holds NaN"),
        ({"end": [0, 1, 0]}, "every step but the last"),
        ({}, "for every episode, or for none"),
    ],
)
def test_bad_outcomes_are_refused(outcomes, cause, tmp_path):
    with pytest.raises(UserError, match=cause), write_episodes(tmp_path / "set") as writer:
        writer.add(X, Y, reward=[0, 0, 0])
        writer.add(X, Y, **outcomes)


def test_import_cuts_rewards_and_ends_with_the_pictures(tmp_path, capsys):
    steps = np.arange(6)
    np.savez(tmp_path / "a.npz", images=PIXELS[:6], Rewards=steps / 2, terminated=steps == 5)
    episodes = imported(tmp_path / "a.npz", "--length=3")[1]
    found = [
        (e["reward"].tolist(), e["end"].tolist()) for e in episodes["train"] + episodes["test"]
    ]
    assert found == [([0, 0.5, 1], [0, 0, 0]), ([1.5, 2, 2.5], [0, 0, 1])]
    np.savez(tmp_path / "b.npz", images=PIXELS[:6], rewards=steps[1:])
    assert not imported(tmp_path / "b.npz")[0].manifest.has_outcomes
    assert "need one number for each step: rewards" in capsys.readouterr().out
    np.savez(tmp_path / "c.npz", images=PIXELS[:6], ends=steps == 2)
    assert_import_refused(tmp_path / "c.npz", "an end before", tmp_path)


@pytest.mark.parametrize("shard_bytes", [1, 10**6])
@pytest.mark.parametrize("earlier", [0, 2])
def test_an_episode_that_was_stored_just_before_a_kill_is_found(
    earlier, shard_bytes, tmp_path, monkeypatch
):
    monkeypatch.setattr("data_pipelines.episodes.growing._SHARD_BYTES", shard_bytes)
    growing, write = GrowingSet(Location(tmp_path), {}), Manifest.write

    def episode(length):
        ones = np.ones((length, 1, 1))
        return pack(ones, ones, ones[:, 0], np.arange(length))

    def write_until_the_count_rises(manifest, path):
        if manifest.count("train") > earlier:
            raise KeyboardInterrupt
        write(manifest, path)

    for _ in range(earlier):
        growing.add(episode(2))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Manifest, "write", write_until_the_count_rises)
        growing.add(episode(4))
    (reopened := GrowingSet(Location(tmp_path), {})).add(episode(3))
    assert [e["reward"].sum() for e in reopened] == [1] * earlier + [6, 3]
    open_set(tmp_path).verify(decode_all=True)
