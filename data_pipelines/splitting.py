"""Splits a stored episode's views into context and targets."""

import tensorflow as tf

from data_pipelines.regimes import REGIMES, SplitSettings
from snp_tf.episode import Episode, Sets
from snp_tf.support import seeds
from snp_tf.support.seeds import Stream


def split_views(arrays: dict[str, tf.Tensor], split: SplitSettings, seed: tf.Tensor) -> Episode:
    """Shuffles each step's views, and takes context from one end and targets from the other.

    The result has no batch axis. Its shapes are fixed, whatever the counts, and padding is zero.
    """
    regime, (length, views, _) = REGIMES[split.regime], arrays["x"].shape
    key = seeds.derive(seed, Stream.CONTEXT_COUNT)
    count = tf.random.stateless_uniform([length], key, regime.fewest, regime.most + 1, tf.int32)
    if regime.steps is not None:
        count = tf.where(tf.range(length) < regime.steps, count, 0)
    key = seeds.derive(seed, Stream.VIEW_ORDER)
    order = tf.argsort(tf.random.stateless_uniform([length, views], key))
    slots = min(views, split.targets or views)
    context = _take(arrays, order[:, : regime.most], count)
    target = _take(arrays, order[:, ::-1][:, :slots], tf.minimum(slots, views - count))
    return Episode(context, target, arrays["action"])


def _take(arrays: dict[str, tf.Tensor], chosen: tf.Tensor, count: tf.Tensor) -> Sets:
    """The first `count` [T] of the views `chosen` [T, N]."""
    places = tf.where(tf.sequence_mask(count, chosen.shape[1]))
    views = tf.stack([places[:, 0], tf.cast(tf.gather_nd(chosen, places), tf.int64)], 1)
    x, y = (
        tf.scatter_nd(places, tf.gather_nd(array, views), [*chosen.shape, *array.shape[2:]])
        for array in (arrays["x"], arrays["y"])
    )
    return Sets(x, y, count)
