"""The control model's parts, as one `Process`."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from snp_tf.layers.clocks import NoClock
from snp_tf.layers.dense import Dense
from snp_tf.layers.outcomes import Outcomes
from snp_tf.models.control.codes import Codes, VectorCodes
from snp_tf.models.control.config import ControlConfig
from snp_tf.models.control.decoders import PictureDecoder, VectorDecoder
from snp_tf.models.control.moments import PictureCodes
from snp_tf.models.control.transition import Transition, Window
from snp_tf.process import Process


class Critic(keras.layers.Layer):
    """The value of a step's `Window.present`, as a share of the largest that is possible.

    Its layers are normalised, which keeps it stable while it learns from its own estimates.
    """

    def __init__(self, depth_in: int, width: int) -> None:
        super().__init__()
        self.first, self.second = Dense(depth_in, width), Dense(width, width)
        self.last = Dense(width, 1, gain=1e-4)

    def call(self, rows: tf.Tensor) -> tf.Tensor:
        for layer in self.first, self.second:
            rows = layer(rows)
            rows = tf.nn.relu(rows * tf.math.rsqrt(tf.reduce_mean(rows * rows, -1, True) + 1e-3))
        return self.last(rows)[:, 0]


class Control(Process):
    encoder: Codes
    dynamics: Window
    decoder: PictureDecoder | VectorDecoder
    outcomes: Outcomes

    def __init__(self, config: ControlConfig) -> None:
        encoder, decoder = _ends(config)
        window = Window(encoder.size, config.action_size)
        parts = encoder, window, None, Transition(window, config.width), decoder
        super().__init__(NoClock(), *parts, action_sizes=config.actions.sizes.astype(np.float32))
        present_size = 2 * encoder.size + config.action_size
        self.outcomes = Outcomes(present_size, config.width, 1.0, window.present)
        self.critic, self.discount = Critic(present_size, config.width), config.discount

    def value(self, present: tf.Tensor) -> tf.Tensor:
        """The discounted sum of all rewards after this step, [S]."""
        return self.critic(present) * self.outcomes.reward_size / (1 - self.discount)

    def codes(self, y: np.ndarray) -> np.ndarray:
        """The z of observations [T, ...] as they are stored."""
        return self.encoder.z_of(tf.image.convert_image_dtype(y, tf.float32)).numpy()

    def fit_scales(self, episodes: Sequence[np.ndarray]) -> None:
        """From the observations [T, ...] of the first episodes."""
        y = tf.image.convert_image_dtype(np.concatenate(episodes), tf.float32).numpy()
        self.encoder.fit(y)
        self.decoder.fit(y)
        self.dynamics.fit(np.concatenate([np.diff(self.codes(y), axis=0) for y in episodes]))


def _ends(config: ControlConfig) -> tuple[Codes, PictureDecoder | VectorDecoder]:
    if config.y_size:
        vectors = VectorCodes(config.y_size)
        return vectors, VectorDecoder(vectors.units, config.y_size)
    pictures = PictureCodes(config.image_size, config.colours, config.order)
    return pictures, PictureDecoder(pictures.size, config.image_size)
