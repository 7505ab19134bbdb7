"""One episode as one `tf.train.Example`: each array is a feature, in C order, zlib-compressed.

Records are compressed one by one, not as a file. So they can be shuffled and skipped while small,
and their checksums can be verified without inflating them.
"""

import zlib
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from data_pipelines.manifest import Field


def encode(episode: Mapping[str, np.ndarray]) -> bytes:
    example = tf.train.Example()
    for name, array in episode.items():
        packed = zlib.compress(array.tobytes(), level=1)
        example.features.feature[name].bytes_list.value.append(packed)
    return example.SerializeToString(deterministic=True)


def decode(records: tf.Tensor, fields: Mapping[str, Field]) -> dict[str, tf.Tensor]:
    """One record, or a batch of them."""
    features = {name: tf.io.FixedLenFeature([], tf.string) for name in fields}
    packed = tf.io.parse_example(records, features)

    def unpack(name: str, field: Field) -> tf.Tensor:
        shape = tf.concat([tf.shape(records), field.shape], 0)
        if not field.bytes:
            return tf.zeros(shape, field.dtype)
        raw = tf.io.decode_compressed(packed[name], "ZLIB")
        return tf.reshape(tf.io.decode_raw(raw, field.dtype), shape)

    return {
        name: tf.ensure_shape(unpack(name, field), [*records.shape, *field.shape])
        for name, field in fields.items()
    }
