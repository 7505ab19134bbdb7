"""tf.data pipelines from shards to batches of `Episode`s.

Order and splits are functions of (seed, position in the stream), so a stream resumes from a number.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from data_pipelines import records
from data_pipelines.episode_set import EpisodeSet
from data_pipelines.manifest import Manifest
from data_pipelines.regimes import SplitSettings
from data_pipelines.splitting import split_views
from snp_tf.episode import Episode


class Batch(NamedTuple):
    """Episodes, and for each a seed [B, 2] that no other place in the stream has."""

    episode: Episode
    seed: tf.Tensor


def training_batches(
    data: EpisodeSet, split: SplitSettings, batch_size: int, seed: int, start: int, count: int
) -> tf.data.Dataset:
    """`count` batches from episode number `start` on, of an endless shuffled stream."""

    def read(path: tf.Tensor, order: tf.Tensor, size: tf.Tensor) -> tf.data.Dataset:
        whole = tf.data.TFRecordDataset(path).batch(size).take(1).get_single_element()
        return tf.data.Dataset.from_tensor_slices(tf.gather(whole, order))

    specs = (
        tf.TensorSpec([], tf.string),
        tf.TensorSpec([None], tf.int64),
        tf.TensorSpec([], tf.int64),
    )
    visits = tf.data.Dataset.from_generator(
        lambda: _visits(data, seed, start), output_signature=specs
    )
    stream = visits.flat_map(read).take(count * batch_size)
    episodes = _split_episodes(stream, data.manifest, split, seed, start)
    return episodes.batch(batch_size, drop_remainder=True).prefetch(4)


def held_out_batches(
    data: EpisodeSet, split: SplitSettings, batch_size: int, seed: int = 0
) -> tf.data.Dataset:
    """The test split, once and in order."""
    return _split_episodes(_records(data, "test"), data.manifest, split, seed, 0).batch(batch_size)


def stored_episodes(data: EpisodeSet, split: str) -> tf.data.Dataset:
    """The arrays of one split's episodes, once and in order."""
    return _records(data, split).map(lambda record: records.decode(record, data.manifest.fields))


def mean_y(data: EpisodeSet) -> np.ndarray:
    """The training split's mean picture, in [0, 1]."""
    means = stored_episodes(data, "train").map(
        lambda arrays: tf.reduce_mean(
            tf.image.convert_image_dtype(arrays["y"], tf.float32), [0, 1]
        ),
        num_parallel_calls=tf.data.AUTOTUNE,
    )
    return means.reduce(0.0, tf.add).numpy() / data.manifest.count("train")


def _split_episodes(
    stream: tf.data.Dataset, manifest: Manifest, split: SplitSettings, seed: int, start: int
) -> tf.data.Dataset:
    split.check_views(manifest.views)

    def prepare(position: tf.Tensor, record: tf.Tensor) -> Batch:
        own_seed = tf.stack([seed, tf.cast(position, tf.int32)])
        return Batch(
            split_views(records.decode(record, manifest.fields), split, own_seed), own_seed
        )

    return stream.enumerate(start).map(prepare, num_parallel_calls=tf.data.AUTOTUNE)


def _records(data: EpisodeSet, split: str) -> tf.data.Dataset:
    # Lazily, since asking for a path may generate its shard.
    paths = tf.data.Dataset.from_generator(
        lambda: (str(data.path(shard)) for shard in data.manifest.shards_of(split)),
        output_signature=tf.TensorSpec([], tf.string),
    )
    return paths.flat_map(tf.data.TFRecordDataset)


def _visits(data: EpisodeSet, seed: int, start: int) -> Iterator[tuple[str, np.ndarray, int]]:
    """Each epoch's shards in a new order: the path, the order of the records, and their count."""
    shards = data.manifest.shards_of("train")
    first_epoch, skip = divmod(start, data.manifest.count("train"))
    for epoch in itertools.count(first_epoch):
        rng = np.random.default_rng([seed, epoch])
        for index in rng.permutation(len(shards)):
            shard = shards[index]
            order = rng.permutation(shard.episodes)[skip:]
            skip = max(0, skip - shard.episodes)
            if len(order):
                yield str(data.path(shard)), order, shard.episodes
