"""The likelihood of a picture, which every renderer shares."""

import dataclasses

import tensorflow as tf
import tensorflow_probability as tfp


@dataclasses.dataclass(frozen=True)
class Pixels:
    """Independent pixels in [0, 1], with a fixed variance.

    Attributes:
        background: the grey level that a canvas of zeros stands for.
        noise: "gaussian", which fits a mean, or "laplace", which fits a median.
    """

    background: float = 0.0
    variance: float = 2.0
    noise: str = "gaussian"

    def around(self, canvas: tf.Tensor) -> tfp.distributions.Distribution:
        """[P, H, W, 3] -> whole pictures around background + canvas, with batch shape [P]."""
        centre = self.background + canvas
        if self.noise == "laplace":
            pixels = tfp.distributions.Laplace(centre, (self.variance / 2) ** 0.5)
        else:
            pixels = tfp.distributions.Normal(centre, self.variance**0.5)
        return tfp.distributions.Independent(pixels, 3)


DEFAULT_PIXELS = Pixels()
