"""Temporal ConvDRAW: an autoregressive prior and posterior over maps."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from snp_tf.layers.conv import Conv, append
from snp_tf.layers.conv_lstm import ConvLSTM
from snp_tf.layers.lstm import LSTMState, update
from snp_tf.ops import gaussians
from snp_tf.ops.hoisting import HoistingLayer
from snp_tf.ops.shapes import repeat_rows
from snp_tf.parts import Draw


class _Chain(keras.layers.Layer):
    """The weights of one side: its ConvLSTM, and a head for the mean and log-variance."""

    def __init__(
        self,
        side: int,
        steady_depth: int,
        step_depth: int,
        h_depth: int,
        depth: int,
        latent_depth: int,
        width: int,
    ) -> None:
        super().__init__()
        self.lstm = ConvLSTM(side, steady_depth, step_depth, depth, width)
        if h_depth:
            self.from_h = Conv(side, h_depth, 4 * depth, width, use_bias=False, gain=1)
        # Both sides start near a standard normal, so that the KL starts near zero.
        self.head = Conv(side, depth, 2 * latent_depth, width, gain=1e-4)

    def begin(
        self, drive: tf.Tensor, h: tf.Tensor | None, first_feedback: tf.Tensor
    ) -> tuple[LSTMState, Callable, Callable]:
        """The state after the first DRAW step, a function that takes the next, and the head."""
        if h is not None:
            drive += self.from_h(h)
        first = update(drive + first_feedback, self.lstm.start_cell)
        return first, self.lstm.stepper(drive), self.head.repeatable()


class ConvDraw(HoistingLayer):
    """The `Latent` z = (z^1, ..., z^L), concatenated by channel. With z^0 = 0 and learned starts:

    p^l = ConvLSTM(z^{l-1}, context, h, action; p^{l-1})             prior:     N(head_p(p^l))
    q^l = ConvLSTM(z^{l-1}, p^{l-1}, evidence, h, action; q^{l-1})   posterior: N(head_q(q^l))

    With `posterior_offset`, the posterior's statistics are head_p(p^l) + head_q(q^l).

    Args:
        side: of the maps.
        prior_depth: the channels of context and action together.
        posterior_depth: those of evidence and action together.
        h_depth: those of h, or 0 if there is none.
        depth: those of each ConvLSTM.
        steps: L.
        latent_depth: the channels of each z^l.
        width: of the kernels.
    """

    def __init__(
        self,
        side: int,
        prior_depth: int,
        posterior_depth: int,
        h_depth: int,
        *,
        depth: int,
        steps: int,
        latent_depth: int,
        width: int,
        posterior_offset: bool = False,
    ) -> None:
        super().__init__()
        self.steps, self.posterior_offset = steps, posterior_offset
        shared = h_depth, depth, latent_depth, width
        self.prior = _Chain(side, prior_depth, latent_depth, *shared)
        self.posterior = _Chain(side, posterior_depth, latent_depth + depth, *shared)
        shape = (1, side, side, steps * latent_depth)
        # Only a transition would read it, and there is none without an h.
        self.start_z = self.add_weight(shape, "zeros") if h_depth else np.zeros(shape, np.float32)

    def initial_z(self, batch: tf.Tensor | int) -> tf.Tensor:
        return repeat_rows(self.start_z, batch)

    def prior_drive(self, context: tf.Tensor, action: tf.Tensor) -> tf.Tensor | None:
        return self.prior.lstm.steady(append(context, action))

    def posterior_drive(self, evidence: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        return self.posterior.lstm.steady(append(evidence, action))

    def derive(self) -> Any:
        """The first DRAW step's feedback into both sides, which reads only their learned starts."""
        p, q = self.prior.lstm.initial_state(1), self.posterior.lstm.initial_state(1)
        z = tf.zeros([*self.start_z.shape[:-1], self.start_z.shape[-1] // self.steps])
        return self.prior.lstm.feedback([z], p), self.posterior.lstm.feedback([z, p.hidden], q)

    def draw(
        self,
        h: tf.Tensor | None,
        noise: tf.Tensor,
        prior_drive: tf.Tensor | None,
        posterior_drive: tf.Tensor | None = None,
        use_posterior: tf.Tensor | None = None,
    ) -> Draw:
        guided, (first_p, first_q) = use_posterior is not None, self.derived()
        p, advance_p, head_p = self.prior.begin(prior_drive, h, first_p)
        if guided:
            q, advance_q, head_q = self.posterior.begin(posterior_drive, h, first_q)

        zs: list[tf.Tensor] = []
        p_statistics, used_statistics = [], []
        for step_noise in tf.split(noise, self.steps, axis=-1):
            if zs:
                if guided:
                    q = advance_q([zs[-1], p.hidden], q)
                p = advance_p([zs[-1]], p)
            used = from_p = head_p(p.hidden)
            if guided:
                from_q = head_q(q.hidden) + (from_p if self.posterior_offset else 0.0)
                used = gaussians.choose(use_posterior, from_q, from_p)
            zs.append(gaussians.sample(used, step_noise))
            p_statistics.append(from_p)
            used_statistics.append(used)
        return Draw(tf.concat(zs, -1), *map(gaussians.joint, (p_statistics, used_statistics)))


class StaticConvDraw(ConvDraw):
    """The GQN's `Latent`. Its prior reads only h, the sum of the contexts so far.

    Neither side reads the action, which reaches them through the time codes.
    """

    def __init__(self, side: int, code_depth: int, **sizes: Any) -> None:
        """`sizes` are the keyword arguments of `ConvDraw`."""
        super().__init__(side, code_depth, code_depth, 0, **sizes)

    def prior_drive(self, context: tf.Tensor, action: tf.Tensor) -> None:
        return None

    def posterior_drive(self, evidence: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        return self.posterior.lstm.steady(evidence)

    def draw(
        self,
        h: tf.Tensor | None,
        noise: tf.Tensor,
        prior_drive: tf.Tensor | None,
        posterior_drive: tf.Tensor | None = None,
        use_posterior: tf.Tensor | None = None,
    ) -> Draw:
        return super().draw(None, noise, self.prior.lstm.steady(h), posterior_drive, use_posterior)
