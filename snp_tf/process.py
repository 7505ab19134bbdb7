"""The one recurrence behind every model, shared by training, evaluation and serving.

    sets -> codes -> for each t: (state, context, action) -> prior --+-> z
                                       evidence -> posterior --------+

A [B, T] mask says where z comes from: all posterior for the ELBO, a coin toss for posterior
dropout, and all prior for generation.
"""

from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from snp_tf.episode import Episode, Sets
from snp_tf.layers.outcomes import Outcomes, summarise
from snp_tf.ops import gaussians
from snp_tf.ops.loops import scan
from snp_tf.ops.shapes import merge_time, sizes, split_time
from snp_tf.parts import Adaptive, Clock, Decoder, Draw, Dynamics, Encoder, Evidence, Latent
from snp_tf.support import seeds


class State(NamedTuple):
    """All that one step hands to the next."""

    memory: Any
    z: tf.Tensor


class Drives(NamedTuple):
    """The data as the recurrence reads it, [B, T, ...]. Without targets there is no `posterior`."""

    dynamics: tf.Tensor
    prior: tf.Tensor | None
    posterior: tf.Tensor | None = None


class Trajectory(NamedTuple):
    """h and the fields of each step's `Draw`, [B, T, ...].

    A step that drew from the prior compares it with itself, so its `kl` and `log_ratio` are zero.
    """

    h: tf.Tensor
    z: tf.Tensor
    prior: tf.Tensor
    used: tf.Tensor

    def kl(self) -> tf.Tensor:
        """KL(q || p), [B, T]."""
        return gaussians.distribution(self.used).kl_divergence(gaussians.distribution(self.prior))

    def log_ratio(self) -> tf.Tensor:
        """log p(z) - log q(z), [B, T]."""
        p, q = map(gaussians.distribution, (self.prior, self.used))
        return p.log_prob(self.z) - q.log_prob(self.z)


class Process(keras.layers.Layer):
    """A Sequential Neural Process. Call its methods within `hoisted(model)` for speed.

    The encoder and the decoder take an x that `stamp` has given its time code.

    Args:
        evidence: None if the latent has no posterior.
        context_encoder: reads the context alone. Its code is appended to that of `encoder`.
        z_spans_episode: whether training scores each z on the targets of any step.
        action_sizes: what each number of an action is divided by.

    Attributes:
        rig_weights: how the names begin of the weights that mean nothing on other data. A run that
            starts from this model with other cameras or actions learns those afresh.
        outcomes: the head that predicts rewards and ends, if the model has one.
    """

    rig_weights: tuple[str, ...] = ()
    outcomes: Any = None

    def __init__(
        self,
        clock: Clock,
        encoder: Encoder,
        dynamics: Dynamics,
        evidence: Evidence | None,
        latent: Latent,
        decoder: Decoder,
        context_encoder: Encoder | None = None,
        z_spans_episode: bool = False,
        action_sizes: Any = 1.0,
    ) -> None:
        super().__init__()
        self.clock, self.encoder, self.dynamics, self.evidence = clock, encoder, dynamics, evidence
        self.latent, self.decoder = latent, decoder
        self.context_encoder, self.z_spans_episode = context_encoder, z_spans_episode
        self.action_sizes = action_sizes

    def add_outcomes(self, reward_size: float, width: int = 128) -> None:
        memory, z = self.initial_state(1)
        features = summarise(self.dynamics.output(memory), z, tf.zeros([1, self.clock.state_size]))
        self.outcomes = Outcomes(features.shape[1], width, reward_size)

    @property
    def takes_missing(self) -> bool:
        """Whether a NaN in y is a missing value. Other models must not be given one."""
        parts = self.encoder, self.context_encoder or self.encoder, self.decoder
        return all(getattr(part, "takes_missing", False) for part in parts)

    @property
    def point_cost(self) -> int:
        """The encoder's working memory for each number of a point, relative to a plain layer's."""
        return getattr(self.encoder, "point_cost", 1)

    @property
    def timed(self) -> bool:
        """Whether the action is the step's time, and `dynamics` is a `TimedDynamics`."""
        return getattr(self.dynamics, "timed", False)

    @property
    def can_smooth(self) -> bool:
        """Whether there is a posterior, from which smoothing draws its paths."""
        return self.evidence is not None

    @property
    def looks_ahead(self) -> bool:
        """Whether the posterior reads later steps."""
        return getattr(self.evidence, "looks_ahead", False)

    @property
    def is_exact(self) -> bool:
        """Whether z is integrated out, so that one prediction holds all the uncertainty."""
        return getattr(self.latent, "integrated_out", False)

    @property
    def adapts(self) -> bool:
        """Whether a fresh model should be shown some data through `adapt` before it is trained."""
        return bool(self._adaptive_parts())

    def adapt(self, x: np.ndarray, y: np.ndarray, series: np.ndarray, time: np.ndarray) -> None:
        """Shows points x [P, Dx] and y [P, Dy], of a `series` and a `time` [P], to the parts."""
        for part in self._adaptive_parts():
            part.adapt(x, y, series, time)

    def _adaptive_parts(self) -> list[Adaptive]:
        parts: list[Any] = [self.clock, self.encoder, self.context_encoder, self.dynamics]
        parts += [self.evidence, self.latent, self.decoder]
        return [part for part in parts if hasattr(part, "adapt")]

    @property
    def noise_shape(self) -> list[int]:
        """Shape of the standard normal noise that one step of one episode uses."""
        return list(self.initial_state(1).z.shape[1:])

    def draw_noise(self, keys: tf.Tensor, length: tf.Tensor | int) -> tf.Tensor:
        """The noise of whole episodes, [B, T, ...], from one of `seeds.derive`'s keys for each."""
        return seeds.draw(tf.random.stateless_normal, keys, [length, *self.noise_shape])

    def initial_state(self, batch: tf.Tensor | int) -> State:
        return State(self.dynamics.initial_state(batch), self.latent.initial_z(batch))

    def times(self, action: tf.Tensor, clock: tf.Tensor | None = None) -> tf.Tensor:
        """The clock's state at each step, [B, T, S], from `clock` or else from the first."""
        clock = tf.zeros([sizes(action)[0], self.clock.state_size]) if clock is None else clock
        return self.clock.run(action / self.action_sizes, clock)

    def stamp(self, x: tf.Tensor, times: tf.Tensor) -> tf.Tensor:
        """Appends its step's time code to each x [B, T, N, Dx]."""
        if not (size := self.clock.code_size):
            return x
        codes = tf.broadcast_to(times[:, :, None, :size], [*sizes(x)[:3], size])
        return tf.concat([x, codes], -1)

    def stamped(self, episode: Episode) -> Episode:
        times = self.times(episode.action)
        context, target = (sets._replace(x=self.stamp(sets.x, times)) for sets in episode[:2])
        return Episode(context, target, episode.action)

    def observe(self, context: Sets, action: tf.Tensor, target: Sets | None = None) -> Drives:
        """Does all the work that does not depend on earlier steps, in one batch of B * T rows."""
        action = action / self.action_sizes
        actions, count = merge_time(action), merge_time(context.count)
        context_total = self.encoder.total(context)
        code = self.encoder.pool(context_total, count)
        if other := self.context_encoder:
            code = tf.concat([code, other.pool(other.total(context), count)], -1)
        drives = [self.dynamics.drive(code, actions), self.latent.prior_drive(code, actions)]
        if target is not None and self.evidence is not None:
            total, points = self.encoder.total(target), merge_time(target.count)
            if not getattr(self.evidence, "leaves_out_context", False):
                total, points = context_total + total, count + points
            observed = self.encoder.pool(total, points)
            evidence = self.evidence(split_time(observed, like=action), action)
            drives.append(self.latent.posterior_drive(merge_time(evidence), actions))
        return Drives(*(None if d is None else split_time(d, like=action) for d in drives))

    def step(
        self,
        state: State,
        drives: Drives,
        noise: tf.Tensor,
        use_posterior: tf.Tensor | None = None,
    ) -> tuple[State, tf.Tensor, Draw]:
        """Advances one time step, and also returns its h. Every argument is [B, ...]."""
        memory = self.dynamics.step(drives.dynamics, state.z, state.memory)
        h = self.dynamics.output(memory)
        draw = self.latent.draw(h, noise, drives.prior, drives.posterior, use_posterior)
        return State(memory, draw.z), h, draw

    def unroll(
        self, drives: Drives, noise: tf.Tensor, use_posterior: tf.Tensor | None = None
    ) -> Trajectory:
        """Runs `step` over [B, T, ...] inputs, from the start of an episode."""

        def advance(state: State, now: tuple) -> tuple:
            state, h, draw = self.step(state, *now)
            return state, [h, *draw]

        start = self.initial_state(sizes(noise)[0])
        return Trajectory(*scan(advance, start, (drives, noise, use_posterior), outputs=4)[1])
