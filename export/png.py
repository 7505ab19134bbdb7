"""Pictures as PNG strings, inside the graph. In JSON they are far smaller than arrays."""

import struct

import tensorflow as tf

from snp_tf.inference.guards import require


def most_bytes(side: int) -> int:
    """Twice the size of 16-bit RGBA without compression, and room for metadata."""
    return 16 * side * side + 2**16


def decode(files: tf.Tensor, count: tf.Tensor, side: int) -> tf.Tensor:
    """`context_y` as strings [..., N] -> uint8 [..., N, side, side, 3]. Padding is not read."""
    slots = tf.where(tf.sequence_mask(count, tf.shape(files)[-1]))
    real = tf.gather_nd(files, slots)
    # The size is read from the header, so that a small file cannot ask for a huge picture.
    header = b"\x89PNG\r\n\x1a\n" + struct.pack(">I4sII", 13, b"IHDR", side, side)
    fits = tf.strings.length(real) <= most_bytes(side)
    fits &= tf.strings.substr(real, 0, len(header)) == header
    message = (
        f"context_y must be PNG files of {side}x{side} pixels and at most {most_bytes(side)} bytes."
    )
    with tf.control_dependencies([require(fits, message)]):
        real = tf.identity(real)
        pictures = tf.map_fn(
            # The operation's name is all that its error says of the input.
            lambda file: tf.io.decode_png(file, 4, name="context_y"),
            real,
            fn_output_signature=tf.TensorSpec([side, side, 4], tf.uint8),
        )
    colour, alpha = tf.split(pictures, [3, 1], -1)
    opaque = (alpha == 255) | (alpha == tf.reshape(_added_alpha(real), [-1, 1, 1, 1]))
    with tf.control_dependencies([require(opaque, "context_y must not be transparent.")]):
        shape = tf.concat([tf.shape(files, tf.int64), [side, side, 3]], 0)
        return tf.ensure_shape(tf.scatter_nd(slots, colour, shape), [*files.shape, side, side, 3])


def _added_alpha(files: tf.Tensor) -> tf.Tensor:
    """To a file without alpha, TensorFlow adds the largest number of the file's bit depth."""
    depth = tf.io.decode_raw(tf.strings.substr(files, 24, 1), tf.uint8, fixed_length=1)
    return tf.cast(2 ** tf.cast(tf.minimum(depth, 8), tf.int32) - 1, tf.uint8)


def encode(mean: tf.Tensor) -> tf.Tensor:
    """[..., H, W, 3] in [0, 1] -> strings [...]."""
    pictures = tf.cast(tf.round(255 * tf.reshape(mean, [-1, *mean.shape[-3:]])), tf.uint8)
    files = tf.map_fn(tf.io.encode_png, pictures, fn_output_signature=tf.TensorSpec([], tf.string))
    return tf.ensure_shape(tf.reshape(files, tf.shape(mean)[:-3]), mean.shape[:-3])
