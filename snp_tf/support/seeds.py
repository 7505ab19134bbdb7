"""Random draws that depend on a row's own seed alone, whatever batch or replica it lands in."""

import enum
from collections.abc import Callable

import tensorflow as tf


class Stream(enum.IntEnum):
    """The uses of one episode's seed. Negative, because a rollout's step t draws from stream t."""

    VIEW_ORDER = -1
    CONTEXT_COUNT = -2
    ELBO_NOISE = -3
    DROPOUT_NOISE = -4
    DROPOUT_COIN = -5
    SCORER = -6
    CONTEXT_STEPS = -7
    TARGET_COUNT = -8
    RESAMPLING = -9
    REGIME = -10
    ONE_SIDED = -11
    LONE_VIEW = -12
    # Evaluation's sample k, and smoothing's proposal k, draws from SAMPLES - k.
    SAMPLES = -1000


def derive(seed: tf.Tensor, stream: tf.Tensor | int) -> tf.Tensor:
    """int32 seeds [..., 2] and streams that broadcast with [...] -> int64 keys [..., 2]."""
    seed, stream = tf.cast(seed, tf.int64), tf.cast(stream, tf.int64)
    whole = seed[..., 0] * 2**32 + seed[..., 1] % 2**32
    return tf.stack([whole + 0 * stream, stream + 0 * whole], axis=-1)


def draw(sampler: Callable[..., tf.Tensor], keys: tf.Tensor, shape: list) -> tf.Tensor:
    """Runs a `tf.random.stateless_*` sampler once per key: [rows, 2] -> [rows, *shape]."""
    return tf.map_fn(lambda key: sampler(shape, key), keys, fn_output_signature=tf.float32)
