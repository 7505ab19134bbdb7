"""The loop and the learner on a model that is no neural process, with a loss of its own."""

import dataclasses
import itertools
import random

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.helpers import assert_close
from trainers.training import loop
from trainers.training.learner import Learner
from trainers.training.objectives import Loss
from trainers.training.settings import TrainingSettings

SETTINGS = TrainingSettings(steps=6, learning_rate=0.1, weight_decay=0.5, clip_norm=1e12)
RNG = np.random.default_rng(0)
BATCH = {"x": (RNG.random((8, 3), np.float32), np.arange(8) % 4), "y": RNG.random((8, 2), "f")}


class Linear(keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self.kernel, self.table = self.add_weight((3, 2)), self.add_weight((4, 2))
        self.bias = self.add_weight((2,), "ones", name="bias")


def squared_error(model, batch):
    x, row = batch["x"]
    predicted = tf.matmul(x, model.kernel) + tf.gather(model.table.value, row) + model.bias
    return tf.reduce_mean((predicted - batch["y"]) ** 2)


def learner_of(**options):
    return Learner(Linear, SETTINGS, objective=Loss(squared_error), **options)


@pytest.mark.parametrize("jit_compile", [False, True])
def test_updates_follow_keras_adamw_and_a_restart_repeats_them_without_tracing(jit_compile):
    def falling(settings, progress):
        return settings.learning_rate / (1 + progress.step)

    learner = learner_of(learning_rate=falling, average_decay=0.8, jit_compile=jit_compile)
    start, twin, history = learner.model.get_weights(), Linear(), []
    twin.set_weights(start)
    adamw = keras.optimizers.AdamW(weight_decay=0.5)
    adamw.exclude_from_weight_decay([twin.bias])
    for step in range(6):
        with tf.GradientTape() as tape:
            loss = squared_error(twin, BATCH)
        adamw.learning_rate = 0.1 / (1 + step)
        adamw.apply([*map(tf.convert_to_tensor, tape.gradient(loss, twin.weights))], twin.weights)
        history.append(np.concatenate(twin.get_weights(), None))

    for _ in range(2):
        loop.train(learner, itertools.repeat([BATCH]))
        with learner.average.applied():
            average = np.concatenate(learner.model.get_weights(), None)
        assert_close(average, np.average(history, 0, 0.8 ** np.arange(5, -1, -1)))
        assert_close(np.concatenate(learner.model.get_weights(), None), history[-1])
        learner.model.set_weights(start)
        learner.restart(SETTINGS)
    assert learner.update_whole.experimental_get_tracing_count() == 1


def test_a_callback_is_called_at_intervals_and_at_the_end_and_may_stop_training():
    learner, seen = learner_of(), []

    def note(metrics):
        seen.append(learner.progress.step)
        return learner.progress.step == 12

    loop.train(learner, itertools.repeat([BATCH]), note, every=4)
    learner.restart(dataclasses.replace(SETTINGS, steps=100))
    loop.train(learner, itertools.repeat([BATCH]), note, every=4)
    assert seen == [4, 6, 4, 8, 12]


def test_the_seed_sets_the_weights_and_leaves_the_callers_random_numbers_alone():
    before = random.getstate(), np.random.get_state()[1].tolist()
    one, other = (learner_of().model.kernel.numpy() for _ in range(2))
    np.testing.assert_array_equal(one, other)
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before
