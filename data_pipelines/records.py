"""One episode as one `tf.train.Example`: each array is a feature, in C order, zlib-compressed.

Records are compressed one by one, not as a file. So they can be shuffled and skipped while small,
and their checksums can be verified without inflating them. A ragged set's records hold no padding.
"""

import contextlib
import zlib
from collections.abc import Callable, Mapping

import numpy as np
import tensorflow as tf

from data_pipelines.episodes.manifest import Field
from data_pipelines.episodes.packing import compress

Arrays = dict[str, tf.Tensor]


def encode(episode: Mapping[str, np.ndarray]) -> bytes:
    return assemble({name: compress(array) for name, array in episode.items()})


def assemble(features: Mapping[str, bytes]) -> bytes:
    example = tf.train.Example()
    for name, packed in features.items():
        example.features.feature[name].bytes_list.value.append(packed)
    return example.SerializeToString(deterministic=True)


def inflate(packed: tf.Tensor, limit: int) -> tf.Tensor:
    """TensorFlow's inflation has no limit, so only what is too long to start with is refused."""
    # Deflate makes nothing longer by more than an eighth and a header.
    fits = tf.cast(tf.strings.length(packed), tf.int64) <= limit + limit // 8 + 1024
    with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(fits), ["sizes"])]):
        return tf.io.decode_compressed(packed, "ZLIB")


def inflate_within(packed: tf.Tensor, limit: int) -> tf.Tensor:
    """Stops at `limit` bytes, and fails if there are more. It runs in Python."""

    def inflate_one(content: bytes) -> bytes | None:
        stream = zlib.decompressobj()
        with contextlib.suppress(zlib.error):
            raw = stream.decompress(content, limit + 1)
            return raw if stream.eof and len(raw) <= limit else None
        return None

    def inflate_all(contents: np.ndarray) -> tuple[np.ndarray, bool]:
        raws = [inflate_one(content) for content in contents]
        return np.array([raw or b"" for raw in raws], object), None not in raws

    raw, whole = tf.numpy_function(inflate_all, [tf.reshape(packed, [-1])], [tf.string, tf.bool])
    with tf.control_dependencies([tf.debugging.Assert(whole, ["sizes"])]):
        return tf.reshape(raw, tf.shape(packed))


def decode(
    records: tf.Tensor,
    fields: Mapping[str, Field],
    inflate: Callable[[tf.Tensor, int], tf.Tensor] = inflate,
) -> Arrays:
    """One record, or a batch of them. Padding is zero, and its steps have a `count` of -1."""
    features = {name: tf.io.FixedLenFeature([], tf.string) for name in fields}
    packed = tf.io.parse_example(records, features)
    raw = {name: inflate(packed[name], field.bytes) for name, field in fields.items()}

    def unpack(name: str, field: Field) -> tf.Tensor:
        shape = tf.concat([tf.shape(records), field.shape], 0)
        if not field.bytes:
            return tf.zeros(shape, field.dtype)
        padded_to = field.bytes if "count" in fields else None
        return tf.reshape(tf.io.decode_raw(raw[name], field.dtype, fixed_length=padded_to), shape)

    arrays = {name: unpack(name, field) for name, field in fields.items()}
    if "count" in fields:
        arrays |= _by_step(arrays, raw, fields)
    return {
        name: tf.ensure_shape(arrays[name], [*records.shape, *field.shape])
        for name, field in fields.items()
    }


def _by_step(arrays: Arrays, raw: Arrays, fields: Mapping[str, Field]) -> Arrays:
    """Moves a ragged record's views from the front of their arrays to their steps."""
    count, (length, views, _) = arrays["count"], fields["x"].shape
    batch, steps = len(count.shape) - 1, tf.strings.length(raw["count"]) // 4
    # The items that each array holds, and those that it has room for.
    points = tf.reduce_sum(count, -1), length * views
    items = {"x": points, "y": points, "action": (steps, length), "count": (steps, length)}
    whole = [
        tf.strings.length(raw[name]) == held * (fields[name].bytes // room)
        for name, (held, room) in items.items()
    ]
    fits = tf.reduce_all((count >= 0) & (count <= views), -1) & (steps <= length)
    with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all([*whole, fits]), ["sizes"])]):
        real = tf.sequence_mask(count, views)
    place = tf.where(real, tf.cumsum(count, -1, exclusive=True)[..., None] + tf.range(views), 0)
    result = {"count": tf.where(tf.sequence_mask(steps, length), count, -1)}
    for name in "xy":
        item = fields[name].shape[2:]
        listed = tf.reshape(arrays[name], tf.concat([tf.shape(steps), [length * views, *item]], 0))
        mask = tf.cast(real, listed.dtype)[(..., *[None] * len(item))]
        result[name] = tf.gather(listed, place, axis=batch, batch_dims=batch) * mask
    return result
