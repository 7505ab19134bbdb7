"""Layers inside a user's own Keras model, with no config and no `Process`."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from snp_tf.episode import Sets
from snp_tf.layers.cameras import Crop
from snp_tf.layers.conv import Conv
from snp_tf.layers.conv_draw import ConvDraw
from snp_tf.layers.conv_lstm import ConvLSTM
from snp_tf.layers.dense import Dense
from snp_tf.layers.set_mlp import SetMLP
from snp_tf.models.map.layers import MapEncoder
from snp_tf.models.paper.renderer import Renderer
from snp_tf.models.paper.tower import Tower
from tests.helpers import assert_close, assert_differs

RNG = np.random.default_rng(0)
VIEWPOINTS, PICTURES = RNG.random((4, 3, 2), np.float32), RNG.random((4, 3, 8, 8, 3), np.float32)


def test_a_functional_model_fits_and_is_saved(tmp_path):
    keras.utils.set_random_seed(0)
    x, y, maps = keras.Input((None, 2)), keras.Input((None, 1)), keras.Input((8, 8, 3))
    pooled = keras.layers.GlobalAveragePooling2D()(Conv(8, 3, 4, 3)(maps))
    code = keras.layers.Concatenate()([SetMLP(3, width=8, layers=2)(x, y), pooled])
    model = keras.Model([x, y, maps], Dense(8 + 1 + 4, 1)(code))
    model.compile(keras.optimizers.Adam(0.01), "mse", run_eagerly=True)
    inputs = [VIEWPOINTS, VIEWPOINTS[..., :1] ** 2, PICTURES[:, 0]]
    losses = model.fit(inputs, inputs[1].sum(1), epochs=10, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2
    model.save(tmp_path / "mine.keras")
    layers = {layer.__name__: layer for layer in (Conv, Dense, SetMLP)}
    loaded = keras.saving.load_model(tmp_path / "mine.keras", layers)
    assert_close(loaded(inputs), model(inputs), 1e-6)


def test_calling_an_encoder_gives_the_code_that_a_process_reads():
    count = tf.fill([4, 1], 3)
    sets = Sets(tf.constant(VIEWPOINTS[:, None]), tf.constant(PICTURES[:, None]), count)
    for encoder in (Tower(8, 2, depth=4), MapEncoder(Crop(0.5), 8, side=2, depth=4)):
        assert_close(encoder(VIEWPOINTS, PICTURES), encoder.pool(encoder.total(sets), count[:, 0]))


class Autoencoder(keras.Model):
    def __init__(self):
        super().__init__()
        self.tower, self.lstm = Tower(8, 2, depth=8), ConvLSTM(2, 8, 0, depth=4, width=1)
        self.latent = ConvDraw(2, 8, 8, 4, depth=4, steps=2, latent_depth=1, width=1)
        self.renderer = Renderer(8, 2, 4, 2, depth=4, canvas_depth=4, steps=2, width=1)
        self.built = True

    def call(self, inputs):
        viewpoints, pictures = inputs
        code, batch = self.tower(viewpoints, pictures), tf.shape(pictures)[0]
        h = self.lstm.step(self.lstm.steady(code), [], self.lstm.initial_state(batch)).hidden
        drive = self.latent.prior_drive(code, tf.zeros([batch, 0]))
        z = self.latent.draw(h, tf.ones([batch, 2, 2, 2]), drive).z
        return self.renderer.decode(h, z, viewpoints[:, 0], tf.range(batch)).mean()


@pytest.mark.filterwarnings("ignore:Gradients do not exist")  # The posterior is not used here.
def test_a_subclassed_model_trains_every_layer():
    keras.utils.set_random_seed(0)
    model = Autoencoder()
    kernels = [model.tower.stem.kernel, model.lstm.steady.kernel, model.latent.prior.head.kernel]
    kernels.append(model.renderer.paint.kernel)
    before = [kernel.numpy() for kernel in kernels]
    model.compile(keras.optimizers.Adam(0.01), "mse", run_eagerly=True)
    losses = model.fit((VIEWPOINTS, PICTURES), PICTURES[:, 0], epochs=3, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    for kernel, old in zip(kernels, before, strict=True):
        assert_differs(kernel.numpy(), old)


def test_a_batch_without_a_single_view_sums_to_zero():
    tower = Tower(16, 2, depth=32)
    pictures = tf.zeros([2, 3, 1, 16, 16, 3], tf.uint8)
    sets = Sets(tf.zeros([2, 3, 1, 2]), pictures, tf.zeros([2, 3], tf.int32))
    assert np.array_equal(tf.function(tower.total)(sets), np.zeros([6, 4, 4, 32]))
