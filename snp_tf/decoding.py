"""Runs a decoder over the queries of a trajectory, in bounded memory."""

from collections.abc import Callable

import tensorflow as tf
import tensorflow_probability as tfp

from snp_tf import chunking
from snp_tf.episode import Points
from snp_tf.gradients import with_gradient
from snp_tf.layers.hoisting import hoisted
from snp_tf.parts import Decoder
from snp_tf.shapes import merge_time, sizes


def predict(
    decoder: Decoder,
    h: tf.Tensor,
    z: tf.Tensor,
    x: tf.Tensor,
    statistic: Callable[[tfp.distributions.Distribution], tf.Tensor],
) -> tf.Tensor:
    """A `statistic`, such as the mean, of p(y | x, h, z) at x [B, T, M, Dx] -> [B, T, M, ...]."""
    batch, length, count, x_size = sizes(x)
    h, z, x = merge_time(h), merge_time(z), tf.reshape(x, [-1, x_size])
    owner = tf.repeat(tf.range(batch * length), count)

    def write(results: tf.Tensor, part: slice) -> tf.Tensor:
        result = statistic(_decode(decoder, h, z, x[part], owner[part]))
        return tf.tensor_scatter_nd_update(
            results, tf.range(part.start, part.stop)[:, None], result
        )

    blank = tf.zeros([tf.size(owner), *decoder.y_shape])
    results = chunking.fold(write, blank, tf.size(owner), decoder.chunk_size)
    return tf.reshape(results, [batch, length, count, *decoder.y_shape])


def log_likelihood(
    decoder: Decoder, h: tf.Tensor, z: tf.Tensor, targets: Points
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns sum_i log p(y_i | x_i, h, z), which has a gradient, and its terms, which have none.

    h and z are [B, T, ...].
    """
    h, z = merge_time(h), merge_time(z)

    def terms_of(part: slice) -> tf.Tensor:
        return _decode(decoder, h, z, targets.x[part], targets.owner[part]).log_prob(
            targets.y[part]
        )

    with hoisted(decoder) as derived:
        sources, size = [h, z, *chunking.weight_sources(decoder, derived)], tf.size(targets.owner)
        terms, slopes = chunking.sum_slopes(terms_of, sources, size, decoder.chunk_size)
    total = with_gradient(
        tf.reduce_sum(terms), sources, lambda upstream: [upstream * slope for slope in slopes]
    )
    return total, terms


def _decode(
    decoder: Decoder, h: tf.Tensor, z: tf.Tensor, x: tf.Tensor, owner: tf.Tensor
) -> tfp.distributions.Distribution:
    """Hands the decoder only the scenes that these queries are about."""
    scenes, local_owner = tf.unique(owner)
    return decoder.decode(tf.gather(h, scenes), tf.gather(z, scenes), x, local_owner)
