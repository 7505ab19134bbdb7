"""The `objects` design's `Latent`."""

from typing import Any

import tensorflow as tf

from snp_tf.layers.conv_draw import ConvDraw
from snp_tf.models.objects.tracker import Tracker
from snp_tf.models.objects.tracks import Tracks, scaled_log
from snp_tf.parts import Draw


class ObjectDraw(ConvDraw):
    """ConvDRAW on a map of one cell for each object. Its posterior reads that object's votes."""

    def __init__(self, tracker: Tracker, **sizes: Any) -> None:
        """`sizes` are the keyword arguments of `ConvDraw`."""
        appearance = tracker.appearance_size
        super().__init__(1, 7 + appearance, 12 + 2 * appearance, 0, **sizes)
        # Private, so that a checkpoint holds the tracker's weights once.
        self._dynamics, self._z_shape = tracker, (tracker.objects, self.start_z.shape[-1])

    def initial_z(self, batch: tf.Tensor | int) -> tf.Tensor:
        return tf.zeros([batch, *self._z_shape])

    def prior_drive(self, context: tf.Tensor, action: tf.Tensor) -> None:
        return None

    def posterior_drive(self, evidence: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        return self._dynamics.drive(evidence, action)

    def draw(
        self,
        h: tf.Tensor | None,
        noise: tf.Tensor,
        prior_drive: tf.Tensor | None,
        posterior_drive: tf.Tensor | None = None,
        use_posterior: tf.Tensor | None = None,
    ) -> Draw:
        def as_cells(*parts: tf.Tensor) -> tf.Tensor:
            rows = tf.concat(parts, -1)
            return tf.reshape(rows, [-1, 1, 1, rows.shape[-1]])

        tracks = Tracks.read(h)
        spreads = map(scaled_log, (tracks.place_variance, tracks.velocity_variance))
        known = [*spreads, 3 * tracks.velocity, tf.math.log1p(tracks.seen) / 2, tracks.appearance]
        if use_posterior is not None:
            weight, place, appearance, precision = self._dynamics.claims(posterior_drive, tracks)
            gain = 1 - 1 / (1 + precision * tracks.place_variance)
            innovation = gain * (place - tracks.place) * tf.math.rsqrt(tracks.place_variance + 1e-3)
            measured = [
                innovation,
                gain,
                tf.math.log1p(weight) / 2,
                tf.tanh(weight) * (appearance - tracks.appearance),
            ]
            posterior_drive = self.posterior.lstm.steady(as_cells(*known, *measured))
            use_posterior = tf.repeat(use_posterior, self._z_shape[0])
        prior_drive = self.prior.lstm.steady(as_cells(*known))
        draw = super().draw(None, as_cells(noise), prior_drive, posterior_drive, use_posterior)
        return Draw(*(tf.reshape(part, [-1, self._z_shape[0], part.shape[-1]]) for part in draw))
