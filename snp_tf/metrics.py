"""Errors of predictions at the real targets of a batch."""

import numpy as np
import tensorflow as tf

from snp_tf.episode import Sets


def squared_errors(predicted: tf.Tensor | np.ndarray, target: Sets) -> np.ndarray:
    """[B, T]: each target's mean squared error, summed over the step's targets.

    `predicted` broadcasts with `target.y`, and its images are in [0, 1].
    """
    difference = predicted - tf.image.convert_image_dtype(target.y, tf.float32)
    by_target = tf.reduce_mean(difference**2, list(range(3, len(target.y.shape))))
    real = tf.sequence_mask(target.count, by_target.shape[2])
    return tf.reduce_sum(tf.where(real, by_target, 0.0), 2).numpy()


def relative_mse(errors: np.ndarray, baseline_errors: np.ndarray) -> tuple[float, float]:
    """The ratio of two sums of `squared_errors` [episodes, T], and its standard error."""
    errors, baseline_errors = errors.sum(1), baseline_errors.sum(1)
    ratio = errors.sum() / baseline_errors.sum()
    # The delta method, with episodes as the independent units.
    spread = np.std(errors - ratio * baseline_errors) / baseline_errors.mean()
    return float(ratio), float(spread / np.sqrt(len(errors)))
