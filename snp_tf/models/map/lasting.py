"""A process with some noise that is drawn once for a whole episode."""

from typing import Any

import tensorflow as tf

from snp_tf.ops import gaussians
from snp_tf.parts import Draw
from snp_tf.process import Drives, Process, State


class LastingProcess(Process):
    """z ends in `lasting` channels that keep the first step's noise, and only the decoder reads.

    Prior and posterior agree on them, so they add nothing to the KL.
    """

    def __init__(self, *parts: Any, lasting: int) -> None:
        super().__init__(*parts)
        self.lasting = lasting

    def initial_state(self, batch: tf.Tensor | int) -> State:
        memory, z = super().initial_state(batch)
        return State(memory, tf.pad(z, [[0, 0]] * (len(z.shape) - 1) + [[0, self.lasting]]))

    def step(
        self,
        state: State,
        drives: Drives,
        noise: tf.Tensor,
        use_posterior: tf.Tensor | None = None,
    ) -> tuple[State, tf.Tensor, Draw]:
        (z, kept), (noise, fresh) = (tf.split(t, [-1, self.lasting], -1) for t in (state.z, noise))
        state, h, draw = super().step(state._replace(z=z), drives, noise, use_posterior)
        z = tf.concat([draw.z, tf.where(kept == 0, fresh, kept)], -1)
        standard = tf.zeros_like(tf.concat([kept, kept], -1))
        statistics = (gaussians.joint([part, standard]) for part in (draw.prior, draw.used))
        return state._replace(z=z), h, Draw(z, *statistics)
