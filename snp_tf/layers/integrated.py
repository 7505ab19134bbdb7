"""The latent of models whose predictions need no sampling."""

import keras
import tensorflow as tf

from snp_tf.parts import Draw


class Integrated(keras.layers.Layer):
    """The `Latent` of a decoder that integrates over its state exactly, so z is left empty."""

    integrated_out = True

    def initial_z(self, batch: tf.Tensor | int) -> tf.Tensor:
        return tf.zeros([batch, 0])

    def prior_drive(self, context: tf.Tensor, action: tf.Tensor) -> None:
        return None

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
        return Draw(noise, noise, noise)
