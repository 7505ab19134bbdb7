"""Writes a world's episodes as shards, each when it is first needed."""

import functools
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tensorflow as tf

from data_pipelines import records
from data_pipelines.episode_set import UNFINISHED, EpisodeSet
from data_pipelines.manifest import FILE_NAME, Field, Manifest, Shard
from data_pipelines.worlds import WorldSettings
from snp_tf.support.errors import UserError
from snp_tf.support.files import replacing
from snp_tf.support.settings import describe_changes

# The pieces of work that a shard is cut into.
_GROUPS = 16


class GeneratedSet(EpisodeSet):
    """A set that may be unfinished. Only `path` writes, and it carries on from earlier attempts."""

    def __init__(self, folder: Path, settings: WorldSettings, workers: int | None = None) -> None:
        self._settings, self._world = settings, settings.make()
        # Threads suffice: rendering, compression and NumPy all release the interpreter.
        self._pool = ThreadPoolExecutor(workers or os.cpu_count())
        sample = self._world.episode(settings.rng("train", 0), settings.length, settings.views)
        fields = {name: Field(array.shape, array.dtype.name) for name, array in sample.items()}
        size = max(1, self._world.shard_bytes // sum(field.bytes for field in fields.values()))
        self._first_episode = {
            Shard(f"{split}-{first // size:05}.tfrecord", split, min(size, count - first)): first
            for split, count in settings.counts.items()
            for first in range(0, count, size)
        }
        super().__init__(folder, Manifest(fields, tuple(self._first_episode), settings.recipe))
        self._refuse_other_episodes()
        self._lock = threading.Lock()
        finished = (folder / FILE_NAME).exists()
        self._unwritten = {
            shard
            for shard in self.manifest.shards
            if not (finished or (folder / shard.file).exists())
        }

    def path(self, shard: Shard) -> Path:
        with self._lock:
            if shard in self._unwritten:
                self._write(shard)
                self._unwritten.remove(shard)
            if not self._unwritten and (self.folder / UNFINISHED).exists():
                (self.folder / UNFINISHED).replace(self.folder / FILE_NAME)
        return super().path(shard)

    def stored_shards(self) -> list[Shard]:
        return [shard for shard in self.manifest.shards if shard not in self._unwritten]

    def _records(self, split: str, indices: range) -> list[bytes]:
        settings = self._settings
        rngs = [settings.rng(split, index) for index in indices]
        episodes = self._world.episodes(rngs, settings.length, settings.views)
        return [records.encode(episode) for episode in episodes]

    def _write(self, shard: Shard) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        if not (self.folder / UNFINISHED).exists():
            self.manifest.write(self.folder / UNFINISHED)
        first = self._first_episode[shard]
        indices, size = range(first, first + shard.episodes), -(-shard.episodes // _GROUPS)
        groups = [indices[start : start + size] for start in range(0, len(indices), size)]
        with replacing(self.folder / shard.file) as draft, tf.io.TFRecordWriter(str(draft)) as file:
            for group in self._pool.map(functools.partial(self._records, shard.split), groups):
                for record in group:
                    file.write(record)

    def _refuse_other_episodes(self) -> None:
        paths = [path for name in (FILE_NAME, UNFINISHED) if (path := self.folder / name).exists()]
        if not paths and any(self.folder.glob("*.tfrecord")):
            raise UserError(f"{self.folder} holds shards but no {FILE_NAME}. Choose a new folder.")
        if paths and (found := Manifest.read(paths[0])) != self.manifest:
            changes = describe_changes(found.source, self.manifest.source) or "other shards"
            raise UserError(f"{self.folder} holds episodes with {changes}. Choose a new folder.")
