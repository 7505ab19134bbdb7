"""tf.data pipelines from shards to batches of `Episode`s.

Order and splits are functions of (seed, position in the stream), so a stream resumes from a number.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from data_pipelines import records
from data_pipelines.episodes.episode_set import EpisodeSet
from data_pipelines.episodes.manifest import Manifest
from data_pipelines.episodes.regimes import SplitSettings
from data_pipelines.episodes.splitting import split_views, view_counts
from snp_tf.episode import Episode, Outcome


class Batch(NamedTuple):
    """Episodes, and for each a seed [B, 2] that no other place in the stream has."""

    episode: Episode
    seed: tf.Tensor


class RewardedBatch(NamedTuple):
    """A training batch of a set with rewards and ends, which are [B, T]."""

    episode: Episode
    seed: tf.Tensor
    outcome: Outcome


def training_batches(
    data: EpisodeSet,
    split: SplitSettings,
    batch_size: int,
    seed: int,
    start: int,
    count: int,
    share: tuple[int, int] = (1, 0),
) -> tf.data.Dataset:
    """`count` batches from episode number `start` on, of an endless shuffled stream.

    With a `share` of (N, i), only every Nth of them from the ith is decoded and given.
    """

    def read(path: tf.Tensor, order: tf.Tensor, size: tf.Tensor) -> tf.data.Dataset:
        whole = tf.data.TFRecordDataset(path).batch(size).take(1).get_single_element()
        return tf.data.Dataset.from_tensor_slices(tf.gather(whole, order))

    specs = (
        tf.TensorSpec([], tf.string),
        tf.TensorSpec([None], tf.int64),
        tf.TensorSpec([], tf.int64),
    )
    visits = tf.data.Dataset.from_generator(
        lambda: _visits(data, seed, start, count * batch_size), output_signature=specs
    )
    # Asking for the next path early lets its shard be generated while this one is trained on.
    stream = visits.prefetch(1).flat_map(read)
    batches = stream.enumerate(start).batch(batch_size, drop_remainder=True).shard(*share)
    rewarded = data.manifest.has_outcomes
    return _split_episodes(batches, data.manifest, split, seed, rewarded).prefetch(4)


def held_out_batches(
    data: EpisodeSet, split: SplitSettings, batch_size: int, seed: int = 0, count: int = -1
) -> tf.data.Dataset:
    """The test split, or its first `count` episodes, once and in order."""
    batches = _records(data, "test").take(count).enumerate().batch(batch_size)
    return _split_episodes(batches, data.manifest, split, seed)


def stored_episodes(data: EpisodeSet, split: str) -> tf.data.Dataset:
    """The arrays of one split's episodes, once and in order."""
    return _records(data, split).map(lambda record: records.decode(record, data.manifest.fields))


def trimmed(arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """A stored episode without the padding that only other episodes need."""
    if "count" not in arrays:
        return arrays
    length, views = np.sum(arrays["count"] >= 0), arrays["count"].max()
    return {k: a[:length, :views] if k in ("x", "y") else a[:length] for k, a in arrays.items()}


def mean_y(data: EpisodeSet, count: int = -1) -> np.ndarray:
    """The mean y of the training split, or of its first `count` episodes. Pixels are in [0, 1]."""

    def sums_of(arrays: dict[str, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        total = tf.reduce_sum(tf.image.convert_image_dtype(arrays["y"], tf.float32), [0, 1])
        return total, tf.cast(tf.reduce_sum(view_counts(arrays)), tf.float32)

    sums = stored_episodes(data, "train").take(count).map(sums_of, tf.data.AUTOTUNE)
    total, views = sums.reduce((0.0, 0.0), lambda old, new: (old[0] + new[0], old[1] + new[1]))
    return (total / views).numpy()


def sample_points(
    data: EpisodeSet, count: int = 64
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """x [P, Dx] and y [P, Dy] of the first training episodes, and each one's episode and time."""
    [arrays] = stored_episodes(data, "train").batch(count).take(1).as_numpy_iterator()
    real = tf.sequence_mask(view_counts(arrays), data.manifest.views).numpy()
    episode, step, _ = np.nonzero(real)
    time = arrays["action"][episode, step, 0] if arrays["action"].size else step
    return arrays["x"][real], arrays["y"][real], episode, time


def _split_episodes(
    batches: tf.data.Dataset,
    manifest: Manifest,
    split: SplitSettings,
    seed: int,
    rewarded: bool = False,
) -> tf.data.Dataset:
    """Batches of (position in the stream, record) -> `Batch`es."""
    split.check_views(manifest.views, manifest.ragged)
    names = ["x", "y", "action", *["count"] * manifest.ragged, *Outcome._fields * rewarded]
    fields = {name: manifest.fields[name] for name in names}

    def prepare(positions: tf.Tensor, stored: tf.Tensor) -> Batch | RewardedBatch:
        positions = tf.cast(positions, tf.int32)
        seeds = tf.stack([seed + tf.zeros_like(positions), positions], 1)
        arrays = records.decode(stored, fields)
        batch = Batch(split_views(arrays, split, seeds), seeds)
        return (
            RewardedBatch(*batch, Outcome(arrays["reward"], arrays["end"])) if rewarded else batch
        )

    return batches.map(prepare, num_parallel_calls=tf.data.AUTOTUNE)


def _records(data: EpisodeSet, split: str) -> tf.data.Dataset:
    # Lazily, since asking for a path may generate its shard.
    paths = tf.data.Dataset.from_generator(
        lambda: (str(data.path(shard)) for shard in data.manifest.shards_of(split)),
        output_signature=tf.TensorSpec([], tf.string),
    )
    return paths.flat_map(tf.data.TFRecordDataset)


def _visits(
    data: EpisodeSet, seed: int, start: int, count: int
) -> Iterator[tuple[str, np.ndarray, int]]:
    """Each epoch's shards in a new order, until `count` episodes have been asked for.

    Yields a shard's path, the order of the records to take, and the number that it holds.
    """
    shards = data.manifest.shards_of("train")
    first_epoch, skip = divmod(start, data.manifest.count("train"))
    for epoch in itertools.count(first_epoch):
        rng = np.random.default_rng([seed, epoch])
        for index in rng.permutation(len(shards)):
            shard = shards[index]
            order = rng.permutation(shard.episodes)[skip : skip + count]
            skip, count = max(0, skip - shard.episodes), count - len(order)
            if len(order):
                yield str(data.path(shard)), order, shard.episodes
            if not count:
                return
