"""The `objects` design's `Latent`."""

import tensorflow as tf

from snp_tf.layers.conv_draw import ConvDraw
from snp_tf.models.configs import TGQNConfig
from snp_tf.models.objects.tracker import Tracker
from snp_tf.models.objects.tracks import Tracks, scaled_log
from snp_tf.parts import Draw


class ObjectDraw(ConvDraw):
    """ConvDRAW on a map of one cell for each object. Its posterior reads that object's votes."""

    def __init__(self, config: TGQNConfig, tracker: Tracker) -> None:
        looks = tracker.looks_size
        super().__init__(config, 7 + looks, 12 + 2 * looks, h_depth=0)
        # Private, so that a checkpoint holds the tracker's weights once.
        self._dynamics, self._z_shape = tracker, (config.objects, config.z_depth)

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
        known = [*spreads, 3 * tracks.velocity, tf.math.log1p(tracks.seen) / 2, tracks.looks]
        if use_posterior is not None:
            weight, place, looks, precision = self._dynamics.claims(posterior_drive, tracks)
            gain = 1 - 1 / (1 + precision * tracks.place_variance)
            surprise = gain * (place - tracks.place) * tf.math.rsqrt(tracks.place_variance + 1e-3)
            news = [
                surprise,
                gain,
                tf.math.log1p(weight) / 2,
                tf.tanh(weight) * (looks - tracks.looks),
            ]
            posterior_drive = self.posterior.lstm.steady(as_cells(*known, *news))
            use_posterior = tf.repeat(use_posterior, self._z_shape[0])
        prior_drive = self.prior.lstm.steady(as_cells(*known))
        draw = super().draw(None, as_cells(noise), prior_drive, posterior_drive, use_posterior)
        return Draw(*(tf.reshape(part, [-1, self._z_shape[0], part.shape[-1]]) for part in draw))
