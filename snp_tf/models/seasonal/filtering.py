"""The Kalman filter of `Modes`, for NumPy arrays and TensorFlow tensors alike.

The state is x = U s. Every matrix is symmetric and every vector is a row, so nothing is transposed.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from snp_tf.models.seasonal.modes import Modes

# Where surprises are averaged, one wild reading counts for no more than this.
LARGEST_SURPRISE = 16


class Belief(NamedTuple):
    """A normal distribution with `mean` [..., G, 1, n] and `covariance` [..., G, n, n]."""

    mean: Any
    covariance: Any


class Innovation(NamedTuple):
    """A step's `error` v [..., G, 1, n], and `precision` F [..., G, n, n], the inverse of its
    covariance. Both are 0 for the channels without a reading."""

    error: Any
    precision: Any


class Filter:
    """x_t = x_(t-1) A + N(0, Q) and y_t = x_t + N(0, R), from the stationary `prior`.

    `linalg` is np.linalg or tf.linalg, whichever goes with the `modes`.
    """

    def __init__(self, modes: Modes, linalg: Any) -> None:
        def matrix(eigenvalues: Any) -> Any:
            return modes.vectors * eigenvalues[:, None] @ linalg.matrix_transpose(modes.vectors)

        self._inverse: Callable = linalg.inv
        self._eye, self._ones = np.eye(modes.rate.shape[1]), 1 + 0 * modes.rate[:, None]
        self.transition, self.noise = matrix(modes.rate), matrix(modes.noise)
        self.drift = matrix(modes.signal * (1 - modes.rate**2))
        self.prior = Belief(0 * modes.rate[:, None], matrix(modes.signal))

    def innovation(self, belief: Belief, readings: Any, known: Any) -> Innovation:
        """`readings` [..., G, n] are standardised, and count where `known` [..., G, n] is 1."""
        both = known[..., None] * known[..., None, :]
        covariance = (belief.covariance + self.noise) * both + (1 - both) * self._eye
        error = (readings[..., None, :] - belief.mean) * known[..., None, :]
        return Innovation(error, self._inverse(covariance) * both)

    def advance(self, belief: Belief, innovation: Innovation) -> Belief:
        """Conditions on a step's readings, and predicts the next step."""
        mean, covariance = condition(belief, innovation)
        return Belief(
            mean @ self.transition, self.transition @ covariance @ self.transition + self.drift
        )

    def surprises(self, innovation: Innovation) -> Any:
        """[..., G, n]: each reading's squared error in standard deviations, given the others."""
        weighted = (innovation.error @ innovation.precision)[..., 0, :]
        diagonal = (self._ones @ (innovation.precision * self._eye))[..., 0, :]
        return weighted**2 / (diagonal + 1e-100)

    def readings(self, belief: Belief) -> Belief:
        """From the state x to y."""
        return Belief(belief.mean, belief.covariance + self.noise)


def condition(belief: Belief, innovation: Innovation) -> Belief:
    """The state x or the readings y of a step, given that step's innovation too."""
    gain = innovation.precision @ belief.covariance
    return Belief(
        belief.mean + innovation.error @ gain, belief.covariance - belief.covariance @ gain
    )
