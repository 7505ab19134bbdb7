"""Paints surfaces that have not been seen in one sampled colour, instead of a blend of all.

A Gaussian z for each cell would have to agree on that colour across the cells and steps of a face.
Here it is one discrete latent, which training can infer exactly.
"""

import functools
import itertools

import keras
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from snp_tf.layers.conv import Conv
from snp_tf.layers.dense import Dense
from snp_tf.models.configs import TGQNConfig
from snp_tf.models.paper.renderer import pixel_distribution
from snp_tf.parts import Guessed

# The colours start at the corners of the RGB cube.
_CORNERS = np.array(list(itertools.product([0, 1], repeat=3)), np.float32)
COLOURS = len(_CORNERS)
_WIDTH = 32
# Nats for each unit of a pixel's error, and those that a guess must gain to be worth making.
_SHARPNESS, _HANDICAP = 4.0, 1.0
_MASK_WEIGHT, _ODDS_WEIGHT = 0.3, 10.0


class Guesser(keras.layers.Layer):
    """Each pixel has a doubt a and a shade s, and each scene has odds for K learned colours c:

    picture = s c_k where a averages over 1/2 around the pixel, and the renderer's own elsewhere.

    k = argmax(log odds + Gumbel noise). The noise lasts, so a guess stays until the odds change.
    """

    def __init__(self, config: TGQNConfig, h_depth: int, patch: int) -> None:
        super().__init__()
        self.config, self.patch, rays = config, patch, config.image_size // patch
        self.hidden = Conv(rays, config.renderer_depth, _WIDTH, 1)
        self.mask = Conv(rays, _WIDTH, 2 * patch**2, 1, gain=1e-2)
        self.present = Conv(config.map_size, h_depth, _WIDTH, 1)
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
        maps = tf.nn.depth_to_space(self.mask(tf.nn.relu(self.hidden(features))), self.patch)
        doubt, shade = tf.unstack(maps, 2, -1)
        doubt, shade = 2 * doubt - 4, (0.8 + 0.3 * shade)[..., None]
        logits = self.odds(tf.reduce_max(tf.nn.relu(self.present(h)), [1, 2]))
        gumbel = -tf.math.log(-tfp.distributions.Normal(0.0, 1.0).log_cdf(noise))
        painted = shade * self._colour(tf.gather(tf.argmax(logits + gumbel, -1), owner))
        known = self.config.background + canvas
        # Averaging drops the thin doubt along edges, and the speckle within a face.
        unsure = tf.nn.avg_pool2d(tf.sigmoid(doubt)[..., None], 5, 1, "SAME")
        shown = canvas + tf.sigmoid(60 * (unsure - 0.5)) * (painted - known)
        score = functools.partial(self._score, known, doubt, shade, tf.gather(logits, owner))
        plain, guessed = (pixel_distribution(self.config, part) for part in (canvas, shown))
        return Guessed(plain, guessed, score)

    def _colour(self, index: tf.Tensor | list[int]) -> tf.Tensor:
        return tf.gather(self.colours + _CORNERS, index)[:, None, None]

    def _score(
        self, known: tf.Tensor, doubt: tf.Tensor, shade: tf.Tensor, logits: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        """With e and e_k the errors of the renderer's pixel and of s c_k, and the best k by view:

        sum over pixels of log(1 - a + a exp(sharpness (e - e_k) - handicap)), plus log odds_k.
        """
        error = tf.reduce_sum(tf.abs(tf.stop_gradient(known) - y), -1)

        def gain(colour: tf.Tensor, stride: int) -> tf.Tensor:
            a, s, e, truth = (part[:, ::stride, ::stride] for part in (doubt, shade, error, y))
            saved = e - tf.reduce_sum(tf.abs(s * colour - truth), -1)
            return tf.reduce_sum(tf.nn.softplus(a + _SHARPNESS * saved - _HANDICAP), [1, 2])

        # A ninth of the pixels is enough to tell which colour is best.
        best = tf.argmax(tf.stack([gain(self._colour([k]), 3) for k in range(COLOURS)], -1), -1)
        total = gain(self._colour(best), 1) - tf.reduce_sum(tf.nn.softplus(doubt), [1, 2])
        # A view in which nothing is guessed says nothing about the odds.
        share = tf.reduce_mean(tf.cast(doubt > 0, tf.float32), [1, 2])
        miss = tf.nn.sparse_softmax_cross_entropy_with_logits(best, logits)
        return _MASK_WEIGHT * total - _ODDS_WEIGHT * tf.minimum(50 * share, 1) * miss
