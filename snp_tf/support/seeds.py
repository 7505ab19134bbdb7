"""Random draws that depend on a row's own seed alone, whatever batch or replica it lands in."""

import enum
import itertools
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
    OUTCOME_NOISE = -13
    # The nth draw of a model's own loss is from OWN_LOSS - n.
    OWN_LOSS = -100
    # Evaluation's sample k, and smoothing's proposal k, draws from SAMPLES - k.
    SAMPLES = -1000
    # The plan that follows step t draws from PLANNER - t.
    PLANNER = -(2**32)


def derive(seed: tf.Tensor, stream: tf.Tensor | int) -> tf.Tensor:
    """int32 seeds [..., 2] and streams that broadcast with [...] -> int64 keys [..., 2]."""
    seed, stream = tf.cast(seed, tf.int64), tf.cast(stream, tf.int64)
    whole = seed[..., 0] * 2**32 + seed[..., 1] % 2**32
    return tf.stack([whole + 0 * stream, stream + 0 * whole], axis=-1)


def draw(sampler: Callable[..., tf.Tensor], keys: tf.Tensor, shape: list) -> tf.Tensor:
    """Runs a `tf.random.stateless_*` sampler once per key: [rows, 2] -> [rows, *shape]."""
    return tf.map_fn(lambda key: sampler(shape, key), keys, fn_output_signature=tf.float32)


class Draws:
    """Any number of draws from one int32 `seed` [2]. Each is for a whole batch, without a loop."""

    def __init__(self, seed: tf.Tensor) -> None:
        self._seed, self._calls = seed, itertools.count()

    def uniform(self, *shape: int) -> tf.Tensor:
        return tf.random.stateless_uniform(shape, self._key(), alg="philox")

    def normal(self, *shape: int) -> tf.Tensor:
        return tf.random.stateless_normal(shape, self._key(), alg="philox")

    def below(self, limit: int, *shape: int) -> tf.Tensor:
        """Whole numbers from 0 to `limit` - 1."""
        return tf.cast(self.uniform(*shape) * limit, tf.int32)

    def _key(self) -> tf.Tensor:
        return derive(self._seed, Stream.OWN_LOSS - next(self._calls))
