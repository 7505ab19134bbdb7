"""Training through Keras's own `compile` and `fit`."""

import dataclasses

import keras
import numpy as np
import pytest
import tensorflow as tf

import snp_tf
from data_pipelines.episodes.reader import Batch
from snp_tf.saving.weights import named_weights
from snp_tf.support.errors import UserError
from tests.helpers import CONFIGS, assert_close, assert_differs, random_episode
from trainers import KerasModel
from trainers.training.learner import Learner
from trainers.training.settings import TrainingSettings

pytestmark = pytest.mark.filterwarnings("ignore:`shuffle=True` was passed")


def flat(process):
    return np.concatenate([w.numpy() for _, w in sorted(named_weights(process).items())], None)


def compiled(config, **options):
    # The clip makes gradients so small that Adam's epsilon matters, and their scale shows.
    model = KerasModel(config, **options)
    model.compile(keras.optimizers.Adam(0.01, global_clipnorm=1e-4))
    return model


@pytest.mark.parametrize(
    ("name", "rate"),
    [
        ("snp", 0.3),
        pytest.param("gqn", None, marks=pytest.mark.slow),
    ],
)
def test_updates_through_fit_equal_the_trainers(name, rate):
    config = CONFIGS[name]
    episode, model = (
        random_episode(config),
        compiled(config, seed=3, kl_weight=2, posterior_rate=rate),
    )
    settings = TrainingSettings(
        batch_size=2, seed=3, kl_weight=2, learning_rate=0.01, clip_norm=1e-4
    )
    learner = Learner(
        config.build, dataclasses.replace(settings, dropout_from=0 if rate else "never")
    )
    np.testing.assert_array_equal(flat(model.process), flat(learner.model))
    model.adapt(data := tf.data.Dataset.from_tensors(episode))
    learner.model.set_weights(model.process.get_weights())
    start = flat(model.process)
    for first in (0, 2):
        ours = model.fit(data, verbose=0).history
        theirs = learner.update([Batch(episode, tf.constant([[3, first], [3, first + 1]]))])
        for metric in ("loss", "reconstruction", "kl"):
            assert_close(ours[metric], [theirs[metric]], name=metric)
        assert_close(flat(model.process) - start, flat(learner.model) - start, 2e-3)


@pytest.mark.slow
def test_callbacks_save_a_model_that_trains_on_as_if_unbroken(tmp_path):
    config = CONFIGS["np"]
    episode = random_episode(config, *[[[2, 1, 3]] * 3] * 2)
    data, model = tf.data.Dataset.from_tensor_slices(episode).batch(2), compiled(config, seed=1)
    saving = keras.callbacks.ModelCheckpoint(tmp_path / "{epoch}.keras")
    history = model.fit(data, epochs=2, validation_data=data, callbacks=[saving], verbose=0).history
    assert len(history["val_loss"]) == 2
    loaded = keras.saving.load_model(tmp_path / "1.keras")
    assert_differs(flat(loaded.process), flat(model.process))
    loaded.fit(data, verbose=0)
    assert loaded.config == config
    assert_close(flat(loaded.process), flat(model.process), 1e-6)


@pytest.mark.parametrize("name", CONFIGS)
def test_a_keras_file_holds_every_weight(name, tmp_path):
    model, rng = KerasModel(CONFIGS[name]), np.random.default_rng(0)
    model.process.set_weights([rng.normal(size=w.shape) for w in model.process.weights])
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(flat(loaded.process), flat(model.process))


@pytest.mark.slow
def test_a_pretrained_model_predicts_as_the_loaded_one():
    model = KerasModel.from_run("gp_a", seed=5)
    (x, y, count), target, _ = episode = random_episode(model.config)
    expected = snp_tf.load("gp_a").rollout(x, y, target.x, context_count=count, seed=5).mean
    assert_close(model.predict(tf.data.Dataset.from_tensors(episode), verbose=0), expected)
    assert_close(model.predictor().rollout(x, y, target.x, context_count=count).mean, expected)


def test_the_first_fit_adapts_the_model_to_the_real_points(monkeypatch):
    model, calls = compiled(CONFIGS["kalman"]), []
    episode = random_episode(model.config, context=[[1, 0], [0, 0]], target=[[0, 0], [0, 2]])
    monkeypatch.setattr(type(model.process), "adapt", lambda _, *points: calls.append(points))
    monkeypatch.setattr(keras.Model, "fit", lambda *_: None)
    for _ in range(2):
        model.fit(tf.data.Dataset.from_tensors(episode))
    [(x, _, series, time)] = calls
    np.testing.assert_array_equal(x, [episode.context.x[0, 0, 0], *episode.target.x[1, 1, :2]])
    assert (series.tolist(), time.tolist()) == ([0, 1, 1], [0, 1, 1])
    with pytest.raises(UserError, match="batched Episodes"):
        model.fit(np.zeros((2, 3)))
