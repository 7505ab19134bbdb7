"""Encoders that embed each point on its own, run over padded sets in bounded memory."""

import keras
import tensorflow as tf

from snp_tf.episode import Points, Sets
from snp_tf.ops import chunking
from snp_tf.ops.gradients import with_gradient
from snp_tf.ops.hoisting import hoisted, substituted
from snp_tf.ops.shapes import merge_time, sizes, split_time


class PointEncoder(keras.layers.Layer):
    """An `Encoder` that embeds `chunk_size` points at a time. Padding is never embedded.

    Called as a Keras layer, it encodes one set without padding for each row.
    """

    embedding_shape: tuple[int, ...]
    chunk_size: int
    # The activations of so many chunks may be kept for the gradient.
    chunks_kept = 16

    def embed(self, points: Points) -> tf.Tensor:
        """[P, ...]: what each point adds to its set's sum."""
        raise NotImplementedError

    def pool(self, total: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
        """Sums [rows, ...] of `count` [rows] embeddings -> codes."""
        return total

    def call(self, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        """x [B, N, Dx] and y [B, N, ...] -> codes [B, ...]. Pictures are bytes, or in [0, 1]."""
        batch, slots, _ = sizes(x)
        y = tf.image.convert_image_dtype(merge_time(y), tf.float32)
        embeddings = self.embed(Points(merge_time(x), y, tf.repeat(tf.range(batch), slots)))
        total = tf.reduce_sum(split_time(embeddings, like=x), 1)
        return self.pool(total, tf.fill([batch], slots))

    def total(self, sets: Sets) -> tf.Tensor:
        return _sum_embeddings(self, sets)


def _sum_embeddings(encoder: PointEncoder, sets: Sets) -> tf.Tensor:
    """If the batch is too large to keep its activations, the gradient embeds each chunk again."""
    points, (batch, length) = sets.packed(), sizes(sets.count)
    slots, size = sets.x.shape[:3].num_elements(), tf.size(points.owner)

    if slots is not None and slots <= encoder.chunk_size:
        # One chunk needs no loop, and then runs beside the other sets' work.
        rows, shape = batch * length, encoder.embedding_shape
        points = chunking.rounded_up(points, owner=rows)
        total = tf.math.segment_sum(encoder.embed(points), points.owner)
        total = tf.pad(total, [[0, rows + 1 - tf.shape(total)[0]]] + [[0, 0]] * len(shape))
        return tf.reshape(tf.split(total, [rows, 1])[0], [rows, *shape])

    def embed(part: slice) -> tf.Tensor:
        return encoder.embed(Points(*(field[part] for field in points)))

    def add_chunk(total: tf.Tensor, part: slice) -> tf.Tensor:
        return tf.tensor_scatter_nd_add(total, points.owner[part, None], embed(part))

    def pull_back(upstream: tf.Tensor) -> list[tf.Tensor]:
        def terms_of(part: slice) -> tf.Tensor:
            product = embed(part) * tf.gather(upstream, points.owner[part])
            return tf.reduce_sum(product, list(range(1, len(product.shape))))

        with substituted(derived):
            return chunking.sum_slopes(terms_of, sources, size, encoder.chunk_size)[1]

    with hoisted(encoder) as derived:
        zeros = tf.zeros([batch * length, *encoder.embedding_shape])
        total = chunking.fold(add_chunk, zeros, size, encoder.chunk_size)
    if slots is not None and slots <= encoder.chunks_kept * encoder.chunk_size:
        return total
    # A time code in x may be learned.
    sources = [points.x, *chunking.weight_sources(encoder, derived)]
    return with_gradient(total, sources, pull_back)
