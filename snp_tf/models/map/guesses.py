"""Paints surfaces that have not been seen in one sampled colour, instead of a blend of all.

A Gaussian z for each cell would have to agree on that colour across the cells and steps of a face.
Here it is one discrete latent, which training can infer exactly. `GuessingProcess` carries the
noise that chooses the colour, `GuessingRenderer` hands it on, and `Guesser` paints and scores.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from snp_tf.layers.cameras import Camera
from snp_tf.layers.conv import Conv
from snp_tf.layers.dense import Dense
from snp_tf.layers.pixels import Pixels
from snp_tf.models.map.layers import PATCH, MapRenderer
from snp_tf.ops import decoding, gaussians
from snp_tf.parts import Draw
from snp_tf.process import Drives, Process, State

# The colours start at the corners of the RGB cube.
_CORNERS = np.array(list(itertools.product([0, 1], repeat=3)), np.float32)
COLOURS = len(_CORNERS)
_WIDTH = 32
# Nats for each unit of a pixel's error, and those that a guess must gain to be worth making.
_SHARPNESS, _MARGIN = 4.0, 1.0
_MASK_WEIGHT, _ODDS_WEIGHT = 0.3, 10.0


class Guessed(NamedTuple):
    """Pictures without the guesses and with them. `score(y)` [P] trains the guesses."""

    plain: tfp.distributions.Distribution
    shown: tfp.distributions.Distribution
    score: Callable[[tf.Tensor], tf.Tensor]

    def mean(self) -> tf.Tensor:
        return self.shown.mean()

    def log_prob(self, y: tf.Tensor) -> tf.Tensor:
        return self.shown.log_prob(y)


class Guesser(keras.layers.Layer):
    """Each pixel has a shade s, and a probability a that its surface has not been observed. Each
    scene has odds for K learned colours c:

    picture = s c_k where a averages over 1/2 around the pixel, and the renderer's own elsewhere.

    k = argmax(log odds + Gumbel noise). The noise is drawn once an episode, so a guess stays until
    the odds change.
    """

    def __init__(self, rays: int, ray_depth: int, side: int, h_depth: int, pixels: Pixels) -> None:
        super().__init__()
        self.pixels = pixels
        self.hidden = Conv(rays, ray_depth, _WIDTH, 1)
        self.mask = Conv(rays, _WIDTH, 2 * PATCH**2, 1, gain=1e-2)
        self.present = Conv(side, h_depth, _WIDTH, 1)
        self.odds = Dense(_WIDTH, COLOURS, gain=1e-2)
        self.colours = self.add_weight(_CORNERS.shape, "zeros")

    def guess(
        self,
        h: tf.Tensor,
        noise: tf.Tensor,
        owner: tf.Tensor,
        features: tf.Tensor,
        canvas: tf.Tensor,
    ) -> Guessed:
        """h and standard normal noise [S, K] are by scene, and the renderer's outputs by view."""
        maps = tf.nn.depth_to_space(self.mask(tf.nn.relu(self.hidden(features))), PATCH)
        unseen, shade = tf.unstack(maps, 2, -1)
        unseen, shade = 2 * unseen - 4, (0.8 + 0.3 * shade)[..., None]
        logits = self.odds(tf.reduce_max(tf.nn.relu(self.present(h)), [1, 2]))
        gumbel = -tf.math.log(-tfp.distributions.Normal(0.0, 1.0).log_cdf(noise))
        painted = shade * self._colour(tf.gather(tf.argmax(logits + gumbel, -1), owner))
        known = self.pixels.background + canvas
        # Averaging drops the thin lines of the mask along edges, and the speckle within a face.
        smoothed = tf.nn.avg_pool2d(tf.sigmoid(unseen)[..., None], 5, 1, "SAME")
        shown = canvas + tf.sigmoid(60 * (smoothed - 0.5)) * (painted - known)
        score = functools.partial(self._score, known, unseen, shade, tf.gather(logits, owner))
        plain, guessed = (self.pixels.around(part) for part in (canvas, shown))
        return Guessed(plain, guessed, score)

    def _colour(self, index: tf.Tensor | list[int]) -> tf.Tensor:
        return tf.gather(self.colours + _CORNERS, index)[:, None, None]

    def _score(
        self, known: tf.Tensor, unseen: tf.Tensor, shade: tf.Tensor, logits: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        """With e and e_k the errors of the renderer's pixel and of s c_k, and the best k by view:

        sum over pixels of log(1 - a + a exp(sharpness (e - e_k) - margin)), plus log odds_k.
        """
        error = tf.reduce_sum(tf.abs(tf.stop_gradient(known) - y), -1)

        def gain(colour: tf.Tensor, stride: int) -> tf.Tensor:
            a, s, e, truth = (part[:, ::stride, ::stride] for part in (unseen, shade, error, y))
            saved = e - tf.reduce_sum(tf.abs(s * colour - truth), -1)
            return tf.reduce_sum(tf.nn.softplus(a + _SHARPNESS * saved - _MARGIN), [1, 2])

        # A ninth of the pixels is enough to tell which colour is best.
        best = tf.argmax(tf.stack([gain(self._colour([k]), 3) for k in range(COLOURS)], -1), -1)
        total = gain(self._colour(best), 1) - tf.reduce_sum(tf.nn.softplus(unseen), [1, 2])
        # A view in which nothing is guessed says nothing about the odds.
        share = tf.reduce_mean(tf.cast(unseen > 0, tf.float32), [1, 2])
        miss = tf.nn.sparse_softmax_cross_entropy_with_logits(best, logits)
        return _MASK_WEIGHT * total - _ODDS_WEIGHT * tf.minimum(50 * share, 1) * miss


class GuessingRenderer(MapRenderer):
    """A `MapRenderer` whose z ends in the noise that `GuessingProcess` appends."""

    def __init__(
        self,
        camera: Camera,
        image_size: int,
        side: int,
        h_depth: int,
        z_depth: int,
        depth: int,
        **options: Any,
    ) -> None:
        super().__init__(camera, image_size, side, h_depth, z_depth, depth, **options)
        self.guesser = Guesser(self.rays, depth, side, h_depth, self.pixels)

    def decode(self, h: tf.Tensor, z: tf.Tensor, x: tf.Tensor, owner: tf.Tensor) -> Guessed:
        z, noise = tf.split(z, [-1, COLOURS], -1)
        canvas, features = self.render(h, z, x, owner)
        return self.guesser.guess(h, noise[:, 0, 0], owner, features, canvas)

    def training_score(self, pictures: Guessed, y: tf.Tensor, as_gaussian: bool) -> tf.Tensor:
        """The plain pictures' log-likelihood and, after the warm-up, the guesses' score."""
        score = decoding.training_score(pictures.plain, y, as_gaussian)
        return score if as_gaussian else score + pictures.score(y)


class GuessingProcess(Process):
    """z ends in K channels that keep the first step's noise. Only the decoder reads them.

    Prior and posterior agree on them, so they add nothing to the KL.
    """

    def initial_state(self, batch: tf.Tensor | int) -> State:
        memory, z = super().initial_state(batch)
        return State(memory, tf.pad(z, [[0, 0]] * (len(z.shape) - 1) + [[0, COLOURS]]))

    def step(
        self,
        state: State,
        drives: Drives,
        noise: tf.Tensor,
        use_posterior: tf.Tensor | None = None,
    ) -> tuple[State, tf.Tensor, Draw]:
        (z, kept), (noise, fresh) = (tf.split(t, [-1, COLOURS], -1) for t in (state.z, noise))
        state, h, draw = super().step(state._replace(z=z), drives, noise, use_posterior)
        z = tf.concat([draw.z, tf.where(kept == 0, fresh, kept)], -1)
        standard = tf.zeros_like(tf.concat([kept, kept], -1))
        statistics = (gaussians.joint([part, standard]) for part in (draw.prior, draw.used))
        return state._replace(z=z), h, Draw(z, *statistics)
