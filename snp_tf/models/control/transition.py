"""The control model's memory and prior. Its state is the last two codes and the last action."""

from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from snp_tf.layers.dense import Dense, Hidden
from snp_tf.ops import gaussians
from snp_tf.parts import Draw

# A number that hardly changed in the first episodes may change later.
_LEAST_PACE = 0.25


class Memory(NamedTuple):
    """At step t, before z_t is drawn. `started` [B, 1] is 0 at the first step, and then 1."""

    last_z: tf.Tensor
    last_change: tf.Tensor
    last_action: tf.Tensor
    action: tf.Tensor
    started: tf.Tensor


class Window(keras.layers.Layer):
    """The `Dynamics` h_t = (z_{t-1}, (z_{t-1} - z_{t-2}) / pace, a_{t-1}, a_t, started).

    `pace` is the usual change of each number in a step. Before the first step, `started` is -1.
    """

    def __init__(self, z_size: int, action_size: int) -> None:
        super().__init__()
        self.widths = (z_size, z_size, action_size, action_size, 1)
        self.pace = self.add_weight((z_size,), "ones", trainable=False)
        self.built = True

    def fit(self, changes: np.ndarray) -> None:
        """From the changes [P, D] of z in single steps."""
        pace = np.sqrt(np.mean(changes**2, 0))
        self.pace.assign(np.maximum(pace, _LEAST_PACE * np.sqrt(np.mean(pace**2)) or 1.0))

    def initial_state(self, batch: tf.Tensor | int) -> Memory:
        blank = Memory(*(tf.zeros([batch, width]) for width in self.widths))
        return blank._replace(started=blank.started - 1)

    def drive(self, context: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        return action

    def step(self, drive: tf.Tensor, z: tf.Tensor, memory: Memory) -> Memory:
        started = tf.minimum(memory.started + 1, 1)
        return Memory(z, self._change(memory, z), memory.action, drive, started)

    def output(self, memory: Memory) -> tf.Tensor:
        return tf.concat(memory, -1)

    def present(self, h: tf.Tensor, z: tf.Tensor, time: tf.Tensor | None = None) -> tf.Tensor:
        """(z_t, its change, a_t): all that the future depends on."""
        memory = Memory(*tf.split(h, self.widths, -1))
        return tf.concat([z, self._change(memory, z), memory.action], -1)

    def _change(self, memory: Memory, z: tf.Tensor) -> tf.Tensor:
        return tf.nn.relu(memory.started) * (z - memory.last_z) / self.pace


class Transition(keras.layers.Layer):
    """The `Latent`. A step with context has that code as its z. At any other step,

    z_t ~ N(z_{t-1} + pace m, pace^2 exp(s)), with (m, s) = mlp(h_t).
    """

    def __init__(self, window: Window, width: int) -> None:
        super().__init__()
        self._window, self.size = window, window.widths[0]
        self.hidden = Hidden(sum(window.widths), width, 2)
        self.change, self.spread = (Dense(width, self.size, gain=1e-2) for _ in range(2))

    def initial_z(self, batch: tf.Tensor | int) -> tf.Tensor:
        return tf.zeros([batch, self.size])

    def prior_drive(self, context: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        return context

    def posterior_drive(self, evidence: tf.Tensor, action: tf.Tensor) -> None:
        return None

    def draw(
        self,
        h: tf.Tensor,
        noise: tf.Tensor,
        prior_drive: tf.Tensor | None,
        posterior_drive: tf.Tensor | None = None,
        use_posterior: tf.Tensor | None = None,
    ) -> Draw:
        hidden, pace = self.hidden(h), self._window.pace
        mean = h[:, : self.size] + pace * self.change(hidden)
        # The variance only describes the mean's errors. The bound keeps long samples finite.
        spread = 4 * tf.tanh(self.spread(tf.stop_gradient(hidden)) / 4) - 3
        prior = tf.concat([mean, spread + tf.math.log(pace**2)], -1)
        z = gaussians.sample(prior, noise)
        if prior_drive is not None:
            z = gaussians.choose(prior_drive[:, -1] > 0, prior_drive[:, :-1], z)
        return Draw(z, prior, prior)
