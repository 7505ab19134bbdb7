"""A folder of episodes: TFRecord shards and their manifest. Only the shards need TensorFlow."""

import re
from collections.abc import Callable, Iterable

from data_pipelines.episodes.manifest import FILE_NAME, Manifest, Shard
from snp_tf.support.errors import UserError
from snp_tf.support.storage import Location, PathLike, naming

# The manifest goes by this name until every shard is written.
UNFINISHED = "unfinished.json"
_BYTES_AT_ONCE = 2**24
_SHARD_NAME = re.compile(r"(train|test)-\d+\.tfrecord")


class EpisodeSet:
    def __init__(self, folder: PathLike, manifest: Manifest) -> None:
        self.folder, self.manifest = Location(folder), manifest

    def path(self, shard: Shard) -> Location:
        """Where a shard can be read."""
        return self.folder / shard.file

    def stored_shards(self) -> list[Shard]:
        """The shards that should be on disk."""
        return list(self.manifest.shards)

    def verify(self, decode_all: bool = False, shards: Iterable[Shard] | None = None) -> None:
        """Checks every record's checksum and each shard's count, and decodes its first record."""
        import tensorflow as tf

        from data_pipelines import records

        self._refuse_unlisted_shards()
        fields, at_once = (
            self.manifest.fields,
            max(1, _BYTES_AT_ONCE // self.manifest.episode_bytes),
        )

        def count_batch(index: tf.Tensor, batch: tf.Tensor) -> tuple[tf.Tensor, dict]:
            wanted = batch if decode_all else batch[: tf.cast(index == 0, tf.int32)]
            return tf.size(batch), records.decode(wanted, fields, records.inflate_within)

        @tf.function(autograph=False)
        def count_records(path: tf.Tensor) -> tf.Tensor:
            batches = tf.data.TFRecordDataset(path).batch(at_once).enumerate()
            return batches.map(count_batch).reduce(0, lambda total, batch: total + batch[0])

        stored = self.stored_shards()
        for shard in stored if shards is None else sorted({*stored} & {*shards}):
            self._verify(shard, count_records)

    def _refuse_unlisted_shards(self) -> None:
        found = set(filter(_SHARD_NAME.fullmatch, self.folder.names()))
        if unlisted := found - {shard.file for shard in self.manifest.shards}:
            raise UserError(
                f"The shard {self.folder / min(unlisted)} is not in {FILE_NAME}. Restore the "
                "manifest, or move the shard away if it does not belong."
            )

    def _verify(self, shard: Shard, count_records: Callable) -> None:
        import tensorflow as tf

        path, cure = self.folder / shard.file, "Restore it, or generate the set again."
        if not path.exists():
            raise UserError(f"The shard {path} is missing. {cure}")
        with naming(path):
            try:
                count = int(count_records(tf.constant(str(path))))
            except tf.errors.DataLossError as error:
                raise UserError(f"The shard {path} is damaged: a checksum fails. {cure}") from error
            # TensorFlow's message may quote the record, and then be no text.
            except (tf.errors.InvalidArgumentError, UnicodeDecodeError) as error:
                raise UserError(f"The shard {path} does not hold the manifest's shapes.") from error
        # TensorFlow reads an empty file, or one cut between records, without complaint.
        if count != shard.episodes:
            raise UserError(
                f"The shard {path} is damaged: it has {count} episodes, and the manifest lists "
                f"{shard.episodes}. {cure}"
            )


def open_set(folder: PathLike) -> EpisodeSet:
    """A finished set. Its shards are not looked at until `verify`."""
    folder = Location(folder)
    if (folder / FILE_NAME).exists():
        return EpisodeSet(folder, Manifest.read(folder / FILE_NAME))
    if (folder / UNFINISHED).exists():
        raise UserError(f"{folder} is unfinished. Run data_pipelines.generate on it again.")
    raise UserError(f"{folder} has no {FILE_NAME}. Make episodes with data_pipelines.generate.")


def read_manifest(folder: Location) -> Manifest:
    """The manifest of a set, finished or not."""
    return Manifest.read(folder / (FILE_NAME if (folder / FILE_NAME).exists() else UNFINISHED))
