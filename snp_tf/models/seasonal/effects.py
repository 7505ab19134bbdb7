"""The effect of inputs that are known ahead, estimated afresh in each window.

A ridge regression of y's changes on the inputs' changes gives slopes b. The rest of the model then
reads y without the effect b . u, and the effect at the target is put back into the forecast. For a
quantity that is never negative, the effect is a factor exp(b . u). The network also sees the
inputs, and learns from the table what a straight line leaves out.
"""

from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from snp_tf.models.seasonal.tape import Queries, Tape
from snp_tf.models.seasonal.windows import filled, is_known, known_mean

# The prior that slopes are zero counts for so many pairs of readings.
_RIDGE = 3.0
_LARGEST_LOG_FACTOR, _LARGEST_SCORE = 3.0, 6.0
# The inputs at a target are compared with their mean over so many steps.
_RECENT = 32
# Pretraining has taught nothing about inputs, so their weights should learn faster than the others.
_EMPHASIS = 3.0
# The cycles that are searched for inputs like the target's, and over how many a match fades.
_CYCLES, _FADING = 42, 14.0


class Adjusted(NamedTuple):
    """y = shift + factor x (y without the effects).

    Attributes:
        window: [R, L], without the effects.
        shift, factor: [R, H], at the targets.
        alike: [R, H], the mean of `window` at the target's phase when the inputs were like its own.
            So a holiday is forecast from other days off, hour by hour.
        extras: each [R, H, K], the target's inputs beside earlier ones.
    """

    window: tf.Tensor
    shift: tf.Tensor
    factor: tf.Tensor
    alike: tf.Tensor
    extras: list[tf.Tensor]


class Effects(keras.layers.Layer):
    """For `count` inputs. Changes are taken over `lag` steps, which cancels a cycle that long."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count, self.extra_size = count, 4 * count
        self.centre = self.add_weight((count,), "zeros", trainable=False)
        self.spread = self.add_weight((count,), "ones", trainable=False)
        self.lag = self.add_weight((), "ones", "int32", trainable=False)

    def adapt(self, tape: Tape, lags: list[int]) -> None:
        """Takes the one of `lags` over which y changes least."""
        if self.count:
            inputs = np.ma.masked_invalid(np.float64(tape.inputs.reshape(-1, self.count)))
            self.centre.assign(inputs.mean(0).filled(0))
            self.spread.assign(np.ma.masked_equal(inputs.std(0), 0).filled(1))
            y = np.ma.masked_invalid(tape.y)
            y = y / y.std(0)
            self.lag.assign(
                min(lags, key=lambda lag: np.ma.filled(abs(y[lag:] - y[:-lag]).mean(), np.inf))
            )

    def take_out(
        self,
        tape: Tape,
        queries: Queries,
        window: tf.Tensor,
        by_factor: tf.Tensor,
        cycle: tf.Tensor,
    ) -> Adjusted:
        """For a `window` [R, L] whose shortest `cycle` is so many steps, or 0."""
        if not self.count:
            zeros = tf.zeros_like(queries.lead, tf.float64)
            return Adjusted(window, zeros, zeros + 1, zeros + np.nan, [])
        length = tf.shape(window)[1]
        before = self._standardised(tape.inputs_before(queries, length))
        ahead, by_factor = self._standardised(queries.inputs), by_factor[:, None]
        slopes = self._slopes(window, before, by_factor)
        window = _without(window, slopes, before, by_factor)

        cycle = tf.maximum(cycle, 1)
        ages = (-queries.lead % cycle)[..., None] + cycle * tf.range(_CYCLES)
        outcomes, then = (
            tf.gather(part, tf.minimum(ages, length - 1), batch_dims=1) for part in (window, before)
        )
        distance = tf.reduce_sum(tf.minimum(filled(then - ahead[:, :, None]) ** 2, 9.0), -1)
        logits = -0.5 * distance - np.arange(_CYCLES) / _FADING
        usable = is_known(outcomes) & (ages < length)
        weights = tf.cast(tf.exp(logits - tf.reduce_max(logits, -1, keepdims=True)), tf.float64)
        weights *= tf.cast(usable, tf.float64)
        alike = tf.reduce_sum(weights * filled(outcomes), -1) / tf.reduce_sum(weights, -1)

        in_phase = tf.gather(before, tf.minimum(-queries.lead % self.lag, length - 1), batch_dims=1)
        earlier = [0.0, before[:, :1], in_phase, known_mean(before[:, :_RECENT], 1)[:, None]]
        extras = [_EMPHASIS * (ahead - part) for part in earlier]
        return Adjusted(window, *_shift_and_factor(slopes, ahead, by_factor), alike, extras)

    def _standardised(self, inputs: tf.Tensor) -> tf.Tensor:
        scores = (inputs - self.centre) / self.spread
        return tf.where(tf.abs(scores) > _LARGEST_SCORE, _LARGEST_SCORE * tf.sign(scores), scores)

    def _slopes(self, window: tf.Tensor, inputs: tf.Tensor, by_factor: tf.Tensor) -> tf.Tensor:
        """[R, K], from `inputs` [R, L, K]."""
        lag, level = tf.identity(self.lag), known_mean(window)[:, None] + 1e-30
        # As for counts, the ratio of two large readings says more than that of two small ones.
        sizes = tf.cast((window[:, :-lag] + window[:, lag:]) / (2 * level), tf.float32)
        weights = tf.where(by_factor, tf.sqrt(tf.sqrt(tf.abs(sizes))), 1.0)
        weights = tf.where(is_known(sizes), weights, 0.0)
        causes = filled(inputs[:, :-lag] - inputs[:, lag:]) * weights[..., None]
        gram = tf.matmul(causes, causes, transpose_a=True) + _RIDGE * tf.eye(self.count)

        def slopes_of(values: tf.Tensor, so_far: tf.Tensor | float) -> tf.Tensor:
            bent = tf.where(by_factor, tf.math.log(tf.abs(values) + 0.15 * level), values)
            changes = weights * filled(tf.cast(bent[:, :-lag] - bent[:, lag:], tf.float32))
            moments = tf.linalg.matvec(causes, changes, transpose_a=True) - _RIDGE * so_far
            return so_far + tf.linalg.solve(gram, moments[..., None])[..., 0]

        # The logarithm's offset, which zeros need, shrinks a factor. A second round restores it.
        first = slopes_of(window, 0.0)
        return slopes_of(_without(window, first, inputs, by_factor), first)


def _shift_and_factor(
    slopes: tf.Tensor, inputs: tf.Tensor, by_factor: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """For `inputs` [R, N, K]: y = shift + factor x (y without the effect), as float64 [R, N]."""
    effect = tf.linalg.matvec(filled(inputs), slopes)
    factor = tf.exp(tf.clip_by_value(effect, -_LARGEST_LOG_FACTOR, _LARGEST_LOG_FACTOR))
    shift, factor = tf.where(by_factor, 0.0, effect), tf.where(by_factor, factor, 1.0)
    return tf.cast(shift, tf.float64), tf.cast(factor, tf.float64)


def _without(
    window: tf.Tensor, slopes: tf.Tensor, inputs: tf.Tensor, by_factor: tf.Tensor
) -> tf.Tensor:
    shift, factor = _shift_and_factor(slopes, inputs, by_factor)
    return (window - shift) / factor
