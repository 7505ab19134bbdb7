"""The regression models' dynamics, latent and decoder. Their h is (latent, deterministic) paths."""

from typing import NamedTuple

import keras
import tensorflow as tf
import tensorflow_probability as tfp

from snp_tf.layers.dense import Dense, Hidden
from snp_tf.layers.lstm import LSTM, LSTMState
from snp_tf.layers.set_mlp import POINTS_PER_CHUNK, average
from snp_tf.ops import gaussians
from snp_tf.parts import Draw


class Memory(NamedTuple):
    latent: LSTMState
    deterministic: LSTMState
    r: tf.Tensor


class TwoLSTMs(keras.layers.Layer):
    """The SNP's `Dynamics`, h_t = (v_t, r_t). With s and d the context's means on the two paths:

    v_t = LSTM(z_{t-1} + s_t; v_{t-1})
    r_t = d_t + LSTM(r_{t-1} + d_t)

    A linear map of any action is added to s and d.
    """

    def __init__(self, width: int, action_size: int = 0) -> None:
        super().__init__()
        self.latent, self.deterministic = LSTM(width, width), LSTM(width, width)
        self.action = Dense(action_size, 2 * width, gain=0.25) if action_size else None

    def initial_state(self, batch: tf.Tensor | int) -> Memory:
        blank = self.latent.initial_state(batch)
        return Memory(blank, blank, blank.hidden)

    def drive(self, context: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        means = average(context, paths=2)
        return means + self.action(action) if self.action else means

    def step(self, drive: tf.Tensor, z: tf.Tensor, memory: Memory) -> Memory:
        s, d = tf.split(drive, 2, -1)
        deterministic = self.deterministic.step(memory.r + d, memory.deterministic)
        return Memory(
            self.latent.step(z + s, memory.latent), deterministic, d + deterministic.hidden
        )

    def output(self, memory: Memory) -> tf.Tensor:
        return tf.concat([memory.latent.hidden, memory.r], -1)


class GaussianLatent(keras.layers.Layer):
    """A `Latent` whose prior and posterior share two layers. With v the latent path of h:

    p = N(head(v + context)) and q = N(head(v + evidence))   if v is `recurrent`, as in the SNP;
    p = N(head(v)) and q = N(head(evidence))                 if v is the context so far, as in NP.
    """

    def __init__(self, width: int, recurrent: bool) -> None:
        super().__init__()
        self.width, self.recurrent = width, recurrent
        # Both sides start near a standard normal, so that the KL starts near zero.
        self.hidden, self.statistics = Hidden(width, width, 1), Dense(width, 2 * width, gain=1e-2)

    def initial_z(self, batch: tf.Tensor | int) -> tf.Tensor:
        return tf.zeros([batch, self.width])

    def prior_drive(self, context: tf.Tensor, action: tf.Tensor) -> tf.Tensor | None:
        return average(tf.split(context, 2, -1)[0]) if self.recurrent else None

    def posterior_drive(self, evidence: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        return average(evidence)

    def draw(
        self,
        h: tf.Tensor,
        noise: tf.Tensor,
        prior_drive: tf.Tensor | None,
        posterior_drive: tf.Tensor | None = None,
        use_posterior: tf.Tensor | None = None,
    ) -> Draw:
        v, _ = tf.split(h, 2, -1)
        for_prior = v + prior_drive if self.recurrent else v
        if use_posterior is None:
            prior = used = self._head(for_prior)
        else:
            for_posterior = v + posterior_drive if self.recurrent else posterior_drive
            prior, posterior = tf.split(self._head(tf.concat([for_prior, for_posterior], 0)), 2)
            used = gaussians.choose(use_posterior, posterior, prior)
        return Draw(gaussians.sample(used, noise), prior, used)

    def _head(self, rows: tf.Tensor) -> tf.Tensor:
        return self.statistics(self.hidden(rows))


class MLPDecoder(keras.layers.Layer):
    """The `Decoder` N(mean, 0.1 + 0.9 softplus(s)), with (mean, s) = mlp(r, z, x)."""

    chunk_size = POINTS_PER_CHUNK

    def __init__(self, x_size: int, y_size: int, width: int) -> None:
        super().__init__()
        self.y_shape = (y_size,)
        # The first layer is split: a scene's share of it is the same for all its queries.
        self.from_scene, self.from_x = Dense(2 * width, width, 0.1), Dense(x_size, width, 1)
        self.hidden, self.last = Hidden(width, width, 1), Dense(width, 2 * y_size, gain=0.1)

    def decode(
        self, h: tf.Tensor, z: tf.Tensor, x: tf.Tensor, owner: tf.Tensor
    ) -> tfp.distributions.Distribution:
        scenes = self.from_scene(tf.concat([tf.split(h, 2, -1)[1], z], -1))
        first = tf.nn.relu(tf.gather(scenes, owner) + self.from_x(x))
        mean, spread = tf.split(self.last(self.hidden(first)), 2, -1)
        normal = tfp.distributions.Normal(mean, 0.1 + 0.9 * tf.nn.softplus(spread))
        return tfp.distributions.Independent(normal, 1)
