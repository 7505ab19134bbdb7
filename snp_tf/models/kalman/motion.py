"""How the modes' amounts v and their trends u move between two times.

    dv = (u - a v) dt + dW_1        du = -b u dt + dW_2

With small rates a and b, v coasts at the velocity u. With a large a, it keeps returning to the
slowly moving level u / a. Each mode has its own rates, and the noises W are correlated.
"""

from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from snp_tf.models.kalman.basis import Basis, Kernel
from snp_tf.models.kalman.scales import double
from snp_tf.ops.hoisting import HoistingLayer

# Adam moves every weight alike, so those that could overfit count for less.
_FREE_RATE, _SIZE_RATE = 1.0, 0.15
_transpose = tf.linalg.matrix_transpose


class Moments(NamedTuple):
    """Means [B, D, K, 1] of v and u, and the blocks [B, D, K, K] of their covariance."""

    v: tf.Tensor
    u: tf.Tensor
    vv: tf.Tensor
    vu: tf.Tensor
    uu: tf.Tensor


class Motion(HoistingLayer):
    """Each covariance is L (I + E) (I + E)' L', where L L' is a kernel's and E is free.

    E learns what distance does not explain. It learns more slowly, as it has far more to fit.
    """

    def __init__(self, basis: Basis) -> None:
        super().__init__()
        self._basis, stack, side = basis, (4, basis.y_size), basis.size
        self.kernel = Kernel(stack, basis.x_size)
        self.free = self.add_weight((*stack, side, side), "zeros")
        self.log_sizes = self.add_weight((*stack, side, 1), "zeros")
        self.log_rates = self.add_weight((2, basis.y_size, 1, 1), keras.initializers.Constant(-4))
        self.tilts = self.add_weight((2, basis.y_size, 1, 2), "zeros")
        # A mode's rates follow its rank, since the first few carry most of the variance.
        rank = np.arange(side, 0, -1.0)[:, None]
        self._ranks = np.hstack([(np.log(rank) - np.log(rank).mean()) / 2, 1 / rank])
        self.log_lead = self.add_weight((basis.y_size, 1, 1), "zeros")

    def set_rates(self, a: np.ndarray, smoothest_b: np.ndarray, roughest_b: float) -> None:
        """For each column [D]. In between, b is a power of the mode's rank."""
        first, last = self._ranks[[-1, 0], 0]
        tilts = np.zeros(self.tilts.shape)
        tilts[1, :, 0, 0] = tilt = np.log(roughest_b / smoothest_b) / ((last - first) or np.inf)
        self.tilts.assign(tilts)
        self.log_rates.assign(np.log([a, smoothest_b / np.exp(tilt * first)])[..., None, None])

    def derive(self) -> list[tf.Tensor]:
        """The rates a and b [D, K, 1], and the covariances of W_1, W_2 and the first v and u."""
        side = self.free.shape[-1]
        root = tf.linalg.cholesky(self._basis.at_anchors(self.kernel))
        root += root @ double(self.free) * (_FREE_RATE / side)
        root = self._basis.in_modes(root * tf.exp(_SIZE_RATE * double(self.log_sizes)))
        tilt = tf.reduce_sum(double(self.tilts) * self._ranks, -1, keepdims=True)
        a, b = tf.unstack(tf.exp(double(self.log_rates) + tilt) + 1e-9)
        # The differences in `predict` cancel, which float64 bears while the rates stay apart.
        a = tf.where(tf.abs(a - b) < 1e-4, a + 2e-4, a)
        return [a, b, *tf.unstack(tf.matmul(root, root, transpose_b=True))]

    def start(self) -> Moments:
        """With B = 1. The trend has already had some time to move the values."""
        *_, vv, uu = (part[None] for part in self.derived())
        lead, zeros = tf.exp(double(self.log_lead)), tf.zeros_like(vv[..., :1])
        return Moments(zeros, zeros, vv + lead**2 * uu, lead * uu, uu)

    def predict(self, now: Moments, dt: tf.Tensor, gains: list[tf.Tensor]) -> Moments:
        """Exact for any dt [B, 1, 1, 1]. `gains` [B, D, 1, 1] scale the variances of the two W.

        In the coordinates w = v - u / (a - b) and u, every number simply decays.
        """
        a, b, fast, slow, *_ = self.derived()
        lag, lost_w, lost_u = 1 / (a - b), -tf.math.expm1(-a * dt), -tf.math.expm1(-b * dt)

        def renewed(block: tf.Tensor, noise: tf.Tensor, row: tuple, column: tuple) -> tf.Tensor:
            (rate, lost), (other_rate, other_lost) = row, map(_transpose, column)
            both_lost = lost + other_lost - lost * other_lost
            return block + both_lost * (noise / (rate + other_rate) - block)

        of_w, of_u, slow = (a, lost_w), (b, lost_u), gains[1] * slow
        wu = now.vu - lag * now.uu
        ww = now.vv - wu * _transpose(lag) - lag * _transpose(now.vu)
        ww = renewed(ww, gains[0] * fast + lag * _transpose(lag) * slow, of_w, of_w)
        wu, uu = renewed(wu, -lag * slow, of_w, of_u), renewed(now.uu, slow, of_u, of_u)
        u, vu = (1 - lost_u) * now.u, wu + lag * uu
        v = (1 - lost_w) * (now.v - lag * now.u) + lag * u
        return Moments(v, u, ww + wu * _transpose(lag) + lag * _transpose(vu), vu, uu)
