"""The one recurrence behind every model, shared by training, evaluation and serving.

    sets -> codes -> for each t: (state, context, action) -> prior --+-> z
                                       evidence -> posterior --------+

A [B, T] mask says where z comes from: all posterior for the ELBO, a coin toss for posterior
dropout, and all prior for generation.
"""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from snp_tf.encoding import sum_embeddings
from snp_tf.episode import Sets
from snp_tf.parts import Decoder, Draw, Dynamics, Encoder, Evidence, Latent
from snp_tf.shapes import merge_time, sizes, split_time, swap_time


class State(NamedTuple):
    """All that one step hands to the next."""

    memory: Any
    z: tf.Tensor


class Drives(NamedTuple):
    """The data as the recurrence reads it, [B, T, ...]. Without targets there is no `posterior`."""

    dynamics: tf.Tensor
    prior: tf.Tensor
    posterior: tf.Tensor | None = None


class Trajectory(NamedTuple):
    """h and z [B, T, ...]; kl and log_ratio [B, T], as in `Draw`; and the state after step T."""

    h: tf.Tensor
    z: tf.Tensor
    kl: tf.Tensor
    log_ratio: tf.Tensor
    final: State


class Process(keras.layers.Layer):
    """A Sequential Neural Process. Call its methods within `hoisted(model)` for speed."""

    def __init__(
        self,
        encoder: Encoder,
        dynamics: Dynamics,
        evidence: Evidence,
        latent: Latent,
        decoder: Decoder,
    ) -> None:
        super().__init__()
        self.encoder, self.dynamics, self.evidence = encoder, dynamics, evidence
        self.latent, self.decoder = latent, decoder

    @property
    def noise_shape(self) -> list[int]:
        """Shape of the standard normal noise that one step of one episode uses."""
        return list(self.latent.initial_z(1).shape[1:])

    def initial_state(self, batch: tf.Tensor | int) -> State:
        return State(self.dynamics.initial_state(batch), self.latent.initial_z(batch))

    def observe(self, context: Sets, action: tf.Tensor, target: Sets | None = None) -> Drives:
        """Does all the work that does not depend on earlier steps, in one batch of B * T rows."""
        actions, context_total = merge_time(action), sum_embeddings(self.encoder, context)
        code = self.encoder.pool(context_total)
        drives = [self.dynamics.drive(code, actions), self.latent.prior_drive(code, actions)]
        if target is not None:
            observed = self.encoder.pool(context_total + sum_embeddings(self.encoder, target))
            evidence = self.evidence(split_time(observed, like=action), action)
            drives.append(self.latent.posterior_drive(merge_time(evidence), actions))
        return Drives(*(split_time(drive, like=action) for drive in drives))

    def step(
        self,
        state: State,
        drives: Drives,
        noise: tf.Tensor,
        use_posterior: tf.Tensor | None = None,
    ) -> tuple[Draw, State]:
        """Advances one time step. Every argument is [B, ...]."""
        memory = self.dynamics.step(drives.dynamics, state.z, state.memory)
        h = self.dynamics.output(memory)
        draw = self.latent.draw(h, noise, drives.prior, drives.posterior, use_posterior)
        return draw, State(memory, draw.z)

    def unroll(
        self,
        drives: Drives,
        noise: tf.Tensor,
        use_posterior: tf.Tensor | None = None,
        state: State | None = None,
    ) -> Trajectory:
        """Runs `step` over [B, T, ...] inputs, from `state` or from the start."""
        batch = sizes(noise)[0]
        state = state or self.initial_state(batch)
        inputs = (drives, noise, use_posterior)
        # tf.scan cannot slice a None, so the loop is given the tensors only.
        leaves = tf.nest.flatten(inputs)
        present = {i: swap_time(leaf) for i, leaf in enumerate(leaves) if leaf is not None}

        def advance(last: tuple, now: dict[int, tf.Tensor]) -> tuple:
            arguments = tf.nest.pack_sequence_as(inputs, [now.get(i) for i in range(len(leaves))])
            draw, state = self.step(last[0], *arguments)
            return state, self.dynamics.output(state.memory), draw.kl, draw.log_ratio

        start = state, self.dynamics.output(state.memory), tf.zeros([batch]), tf.zeros([batch])
        states, h, kl, log_ratio = tf.scan(advance, present, start)
        final = tf.nest.map_structure(lambda stacked: stacked[-1], states)
        return Trajectory(
            swap_time(h), swap_time(states.z), swap_time(kl), swap_time(log_ratio), final
        )
