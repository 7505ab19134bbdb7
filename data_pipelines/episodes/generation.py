"""Writes a world's episodes as shards, each when it is first needed."""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from data_pipelines.episodes.episode_set import UNFINISHED, EpisodeSet
from data_pipelines.episodes.manifest import FILE_NAME, Field, Manifest, Shard, shard_name
from data_pipelines.worlds import WorldSettings
from snp_tf.support.errors import UserError
from snp_tf.support.files import remove_drafts, replacing
from snp_tf.support.settings import describe_changes
from snp_tf.support.storage import Location, Missing, PathLike, StorageError

# The pieces of work that a shard is cut into.
_GROUPS = 16
# Past this, a follower writes the shard itself, lest it wait for ever on a dead machine.
_PATIENCE_SECONDS = 120


class GeneratedSet(EpisodeSet):
    """A set that may be unfinished. Only `path` writes, and it carries on from earlier attempts.

    Several machines may write other shards of one set. One that `follows` waits for them instead.
    """

    def __init__(self, folder: PathLike, settings: WorldSettings, workers: int = 0) -> None:
        self.follows = False
        self._failure: StorageError | None = None
        self._settings, self._world = settings, settings.make()
        # Threads suffice: rendering, compression and NumPy all release the interpreter.
        self._pool = ThreadPoolExecutor(workers or os.cpu_count())
        sample = self._world.episode(settings.rng("train", 0), settings.length, settings.views)
        fields = {name: Field(array.shape, array.dtype.name) for name, array in sample.items()}
        size = max(1, self._world.shard_bytes // sum(field.bytes for field in fields.values()))
        self._first_episode = {
            Shard(shard_name(split, first // size), split, min(size, count - first)): first
            for split, count in settings.counts.items()
            for first in range(0, count, size)
        }
        super().__init__(folder, Manifest(fields, tuple(self._first_episode), settings.recipe))
        self._refuse_other_episodes()
        self._lock = threading.Lock()
        self._unwritten = self._missing()

    def path(self, shard: Shard) -> Location:
        path = super().path(shard)
        with self._lock:
            if shard in self._unwritten:
                deadline = time.monotonic() + _PATIENCE_SECONDS * self.follows
                while time.monotonic() < deadline and not path.exists():
                    time.sleep(0.1)
                if not path.exists():
                    self._write_or_remember(shard)
                self._unwritten.remove(shard)
            if not (self._unwritten or self.follows) and (self.folder / UNFINISHED).exists():
                self._finish()
        return path

    def finish_if_whole(self) -> int:
        """Returns the number of shards that no machine has written yet."""
        self._unwritten = self._missing()
        if not self._unwritten:
            self.path(self.manifest.shards[0])
        return len(self._unwritten)

    def stored_shards(self) -> list[Shard]:
        return [shard for shard in self.manifest.shards if shard not in self._unwritten]

    def verify(self, decode_all: bool = False, shards: Iterable[Shard] | None = None) -> None:
        if self._failure:
            raise self._failure
        super().verify(decode_all, shards)

    def _missing(self) -> set[Shard]:
        """A finished set has none to write: a shard that it has lost is reported, not replaced."""
        names = set(self.folder.names())
        return {s for s in self.manifest.shards if FILE_NAME not in names and s.file not in names}

    def _finish(self) -> None:
        # Another machine that finishes just now takes this one's draft away.
        with contextlib.suppress(Missing):
            self.manifest.write(self.folder / FILE_NAME)
        remove_drafts(self.folder)
        (self.folder / UNFINISHED).remove()

    def _records(self, split: str, indices: range) -> list[bytes]:
        from data_pipelines import records

        settings = self._settings
        rngs = [settings.rng(split, index) for index in indices]
        episodes = self._world.episodes(rngs, settings.length, settings.views)
        return [records.encode(episode) for episode in episodes]

    def _write_or_remember(self, shard: Shard) -> None:
        """tf.data buries what is raised under it, so `verify` raises it again."""
        try:
            self._write(shard)
        except StorageError as error:
            self._failure = error
            raise

    def _write(self, shard: Shard) -> None:
        import tensorflow as tf

        self.folder.mkdir()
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
        paths = [path for name in (UNFINISHED, FILE_NAME) if (path := self.folder / name).exists()]
        if not paths and any(name.endswith(".tfrecord") for name in self.folder.names()):
            raise UserError(f"{self.folder} holds shards but no {FILE_NAME}. Choose a new folder.")
        for path in paths:
            # Another machine may finish the set just now, and remove the unfinished manifest.
            with contextlib.suppress(Missing):
                if (found := Manifest.read(path)) != self.manifest:
                    changes = describe_changes(found.source, self.manifest.source) or "other shards"
                    raise UserError(
                        f"{self.folder} holds episodes with {changes}. Choose a new folder."
                    )
