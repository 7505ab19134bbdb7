"""Stores the episodes of any simulator."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from data_pipelines import records
from data_pipelines.episodes.layout import Layout
from data_pipelines.episodes.manifest import FILE_NAME, Manifest, Shard, shard_name
from data_pipelines.episodes.packing import Packed, check_rounding, pack
from data_pipelines.poses import SceneFrameEstimator
from data_pipelines.worlds import SPLITS
from snp_tf.support.errors import UserError
from snp_tf.support.files import new_folder
from snp_tf.support.storage import naming

# Training shuffles one shard at a time, in memory.
_SHARD_BYTES = 2**25
HELD_OUT_EVERY = 10
# Rounding is checked after so many episodes as well as at the end, so that a long job fails early.
_EARLY_CHECK = 100


@contextlib.contextmanager
def write_episodes(
    folder: str | os.PathLike, camera_axes: str = "", source: Mapping[str, Any] | None = None
) -> Iterator[EpisodeWriter]:
    """The set appears when the block ends, and not at all if it fails. `folder` must be new.

    Args:
        camera_axes: "opencv" or "opengl", if x comes from `data_pipelines.poses.viewpoints`.
        source: notes for the manifest on how the episodes were made.
    """
    try:
        notes = json.loads(json.dumps(dict(source or {})))
    except (TypeError, ValueError) as error:
        raise UserError(f"source must hold only what JSON can: {error}") from error
    with new_folder(folder) as draft, contextlib.ExitStack() as files:
        yield (writer := EpisodeWriter(draft, camera_axes, files))
        dataclasses.replace(writer.manifest(), source=notes).write(draft / FILE_NAME)


def usual_split(index: int) -> str:
    """The second of every ten, so that even a few episodes have a test split."""
    return "test" if index % HELD_OUT_EVERY == 1 else "train"


class EpisodeWriter:
    def __init__(self, folder: Path, camera_axes: str, files: contextlib.ExitStack) -> None:
        self._folder = folder
        self.scene_frame = SceneFrameEstimator(camera_axes) if camera_axes else None
        self._closers = {split: files.enter_context(contextlib.ExitStack()) for split in SPLITS}
        self._files: dict[str, tf.io.TFRecordWriter] = {}
        self._counts: dict[str, list[int]] = {split: [] for split in SPLITS}
        self._room = dict.fromkeys(SPLITS, 0)
        self._layout = Layout()
        self._rounding: dict[str, np.ndarray] = {}
        self._episodes = 0

    def add(
        self,
        x: Any,
        y: Any,
        action: Any = None,
        split: str = "",
        *,
        reward: Any = None,
        end: Any = None,
    ) -> None:
        """One episode: x [T][V, Dx], y [T][V, Dy] or uint8 [T][V, H, W, 3], and action [T, A].

        T and V may vary. `split` is "train" or "test"; by default a tenth are held out.
        In a NumPy masked array, a view whose y is masked is missing, and is left out.
        `reward` [T] is what each step's action earned, and `end` [T] is true at a last step after
        which nothing can follow. Give them for every episode or for none.
        """
        self.add_packed(pack(x, y, action, reward, end), split or usual_split(self._episodes))

    def add_packed(self, episode: Packed, split: str) -> None:
        if split not in SPLITS:
            raise UserError(f"split must be train or test, not {split!r}.")
        layout = self._layout.including(episode, split)
        if split == "train" and self.scene_frame:
            self.scene_frame.add(episode.x)
        self._layout, counts = layout, self._counts[split]
        if self._room[split] <= 0:
            self._closers[split].close()
            file = _shard_file(self._folder / shard_name(split, len(counts)))
            self._files[split] = self._closers[split].enter_context(file)
            self._room[split] = _SHARD_BYTES
            counts.append(0)
        with naming(self._folder / shard_name(split, len(counts) - 1)):
            self._files[split].write(record := records.assemble(episode.features))
        self._room[split] -= len(record)
        counts[-1] += 1
        self._episodes += 1
        self._rounding |= {n: self._rounding.get(n, 0) + r for n, r in episode.rounding.items()}
        if self._episodes == _EARLY_CHECK:
            check_rounding(self._rounding)

    def manifest(self) -> Manifest:
        if not self._counts["train"]:
            raise UserError("There is no training episode to write.")
        check_rounding(self._rounding)
        shards = tuple(
            Shard(shard_name(split, index), split, count)
            for split, counts in self._counts.items()
            for index, count in enumerate(counts)
        )
        model = self.scene_frame.settings() if self.scene_frame else {}
        return Manifest(self._layout.fields, shards, {}, model | self._layout.settings())


@contextlib.contextmanager
def _shard_file(path: Path) -> Iterator[tf.io.TFRecordWriter]:
    """A full disk may show only on closing. The block's own errors are not blamed on the file."""
    with naming(path):
        file = tf.io.TFRecordWriter(str(path))
    try:
        yield file
    finally:
        with naming(path):
            file.close()
