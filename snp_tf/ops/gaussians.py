"""Diagonal Gaussians, held as statistics: means, then log-variances, along the last axis."""

import tensorflow as tf
import tensorflow_probability as tfp


def sample(statistics: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """mean + scale * noise."""
    mean, scale = _mean_and_scale(statistics)
    return mean + scale * noise


def choose(use_first: tf.Tensor, first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """Rows of `first` where `use_first` [B] is true, and of `second` elsewhere."""
    # tf.where would broadcast the mask, which costs more than a small model's matrix products.
    return tf.raw_ops.Select(condition=use_first, x=first, y=second)


def joint(statistics: list[tf.Tensor]) -> tf.Tensor:
    """The statistics of several draws that are concatenated by channel."""
    means, log_variances = zip(*(tf.split(part, 2, -1) for part in statistics), strict=True)
    return tf.concat([*means, *log_variances], -1)


def distribution(statistics: tf.Tensor) -> tfp.distributions.Distribution:
    """[B, T, ..., 2 D] -> batch shape [B, T]."""
    normal = tfp.distributions.Normal(*_mean_and_scale(statistics))
    return tfp.distributions.Independent(normal, len(statistics.shape) - 2)


def _mean_and_scale(statistics: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    mean, log_variance = tf.split(statistics, 2, axis=-1)
    return mean, tf.exp(0.5 * log_variance)
