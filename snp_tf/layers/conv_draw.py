"""Temporal ConvDRAW: an autoregressive prior and posterior over maps."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
import tensorflow_probability as tfp

from snp_tf.configs import TGQNConfig
from snp_tf.layers.conv import Conv, append
from snp_tf.layers.conv_lstm import ConvLSTM, LSTMState, update
from snp_tf.layers.hoisting import HoistingLayer
from snp_tf.parts import Draw
from snp_tf.shapes import repeat_rows


class _Chain(keras.layers.Layer):
    """The weights of one side: its ConvLSTM, and a head for the mean and log-variance."""

    def __init__(self, config: TGQNConfig, code_depth: int, step_depth: int) -> None:
        super().__init__()
        side, depth, width = config.grid_size, config.draw_depth, config.kernel_size
        self.lstm = ConvLSTM(side, code_depth + config.action_size, step_depth, depth, width)
        self.from_h = Conv(side, config.transition_depth, 4 * depth, width, use_bias=False, gain=1)
        # Both sides start near a standard normal, so that the KL starts near zero.
        self.head = Conv(side, depth, 2 * config.latent_depth, width, gain=1e-4)

    def begin(
        self, drive: tf.Tensor, h: tf.Tensor, first_feedback: tf.Tensor
    ) -> tuple[LSTMState, Callable, Callable]:
        """The state after the first DRAW step, a function that takes the next, and the head."""
        drive += self.from_h(h)
        recurrent = self.lstm.recurrent.repeatable()

        def advance(inputs: list[tf.Tensor], state: LSTMState) -> LSTMState:
            return update(drive + recurrent(tf.concat([*inputs, state.hidden], -1)), state.cell)

        return update(drive + first_feedback, self.lstm.start_cell), advance, self.head.repeatable()


class ConvDraw(HoistingLayer):
    """The `Latent` z = (z^1, ..., z^L), concatenated by channel. With z^0 = 0 and learned starts:

    p^l = ConvLSTM(z^{l-1}, context, h, action; p^{l-1})             prior:     N(head_p(p^l))
    q^l = ConvLSTM(z^{l-1}, p^{l-1}, evidence, h, action; q^{l-1})   posterior: N(head_q(q^l))

    With `posterior_offset`, the posterior's statistics are head_p(p^l) + head_q(q^l).
    """

    def __init__(self, config: TGQNConfig) -> None:
        super().__init__()
        self.steps, self.posterior_offset = config.draw_steps, config.posterior_offset
        self.prior = _Chain(config, config.tower_depth, config.latent_depth)
        self.posterior = _Chain(
            config, config.evidence_depth, config.latent_depth + config.draw_depth
        )
        side = config.grid_size
        self.start_z = self.add_weight((1, side, side, config.z_depth), "zeros")

    def initial_z(self, batch: tf.Tensor | int) -> tf.Tensor:
        return repeat_rows(self.start_z, batch)

    def prior_drive(self, context: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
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
        h: tf.Tensor,
        noise: tf.Tensor,
        prior_drive: tf.Tensor,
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
                used = tf.where(tf.reshape(use_posterior, [-1, 1, 1, 1]), from_q, from_p)
            mean, scale = _mean_and_scale(used)
            zs.append(mean + scale * step_noise)
            p_statistics.append(from_p)
            used_statistics.append(used)

        # A row that drew from the prior compares it with itself, which gives exact zeros.
        p_z, q_z, z = _gaussian(p_statistics), _gaussian(used_statistics), tf.stack(zs, 1)
        return Draw(tf.concat(zs, -1), q_z.kl_divergence(p_z), p_z.log_prob(z) - q_z.log_prob(z))


def _mean_and_scale(statistics: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    mean, log_variance = tf.split(statistics, 2, axis=-1)
    return mean, tf.exp(0.5 * log_variance)


def _gaussian(statistics: list[tf.Tensor]) -> tfp.distributions.Distribution:
    """One distribution per row, over [L, side, side, latent_depth]."""
    normal = tfp.distributions.Normal(*_mean_and_scale(tf.stack(statistics, 1)))
    return tfp.distributions.Independent(normal, 4)
