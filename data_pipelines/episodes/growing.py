"""A set of training episodes that grows by one at a time, and is whole after each."""

import itertools
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from data_pipelines import records
from data_pipelines.episodes.episode_set import EpisodeSet
from data_pipelines.episodes.layout import Layout
from data_pipelines.episodes.manifest import FILE_NAME, Manifest, Shard, shard_name
from data_pipelines.episodes.packing import Packed
from data_pipelines.episodes.reader import stored_episodes, trimmed
from snp_tf.support.files import check_unused, remove_drafts, write_whole
from snp_tf.support.formats import blaming
from snp_tf.support.storage import Location

# The last shard is written anew for each episode, so it is kept small.
_SHARD_BYTES = 2**22


class GrowingSet:
    """Opens the set in `folder`, or begins one. Only one process may have it open.

    An episode is in the set once its shard has been replaced. If a kill then keeps the manifest
    from counting it, opening the set does so.
    """

    def __init__(self, folder: Location, source: Mapping[str, Any]) -> None:
        self._folder, self._source = folder, dict(source)
        self._layout, self._counts = Layout(), list[int]()
        remove_drafts(folder)
        if not (folder / FILE_NAME).exists():
            check_unused(folder)
            return
        manifest = Manifest.read(folder / FILE_NAME)
        with blaming(folder / FILE_NAME):
            self._layout = Layout.of(manifest)
        self._counts = [shard.episodes for shard in manifest.shards]
        self._count_the_last_episode()
        EpisodeSet(folder, self._manifest()).verify()

    def __len__(self) -> int:
        return sum(self._counts)

    def __iter__(self) -> Iterator[dict[str, np.ndarray]]:
        """The arrays of each episode, in order."""
        if self._counts:
            episodes = stored_episodes(EpisodeSet(self._folder, self._manifest()), "train")
            yield from map(trimmed, episodes.as_numpy_iterator())

    def add(self, episode: Packed) -> None:
        self._layout = self._layout.including(episode, "train")
        self._folder.mkdir()
        # First, so that the manifest has room for any episode that the shards hold.
        self._manifest().write(self._folder / FILE_NAME)
        if not self._counts or self._path(len(self._counts) - 1).size() >= _SHARD_BYTES:
            self._counts.append(0)
        path = self._path(len(self._counts) - 1)
        earlier = path.read_bytes() if self._counts[-1] else b""
        write_whole(path, earlier + _framed(records.assemble(episode.features)))
        self._counts[-1] += 1
        self._manifest().write(self._folder / FILE_NAME)

    def _count_the_last_episode(self) -> None:
        if self._path(len(self._counts)).exists():
            self._counts.append(1)
        elif self._counts and self._holds_more(len(self._counts) - 1):
            self._counts[-1] += 1
        self._manifest().write(self._folder / FILE_NAME)

    def _holds_more(self, index: int) -> bool:
        stored = tf.data.TFRecordDataset(str(self._path(index)))
        try:
            return bool(list(itertools.islice(stored, self._counts[index], None)))
        except tf.errors.OpError:
            # Verifying the set says what is wrong.
            return False

    def _path(self, index: int) -> Location:
        return self._folder / shard_name("train", index)

    def _manifest(self) -> Manifest:
        shards = (Shard(self._path(i).name, "train", n) for i, n in enumerate(self._counts))
        return Manifest(self._layout.fields, tuple(shards), self._source, self._layout.settings())


def _framed(record: bytes) -> bytes:
    """With its length and checksums. A TFRecord file is such frames, one after another."""
    with tempfile.TemporaryDirectory() as scratch:
        with tf.io.TFRecordWriter(str(path := Path(scratch, "record"))) as file:
            file.write(record)
        return path.read_bytes()
