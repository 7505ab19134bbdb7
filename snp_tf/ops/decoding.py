"""Runs a decoder over the queries of a trajectory, in bounded memory."""

import tensorflow as tf
import tensorflow_probability as tfp

from snp_tf.episode import Points
from snp_tf.ops import chunking
from snp_tf.ops.gradients import with_gradient
from snp_tf.ops.hoisting import hoisted
from snp_tf.ops.shapes import merge_time
from snp_tf.parts import Decoder


def output_shapes(decoder: Decoder) -> dict[str, tuple[int, ...]]:
    """What the decoder gives at one query: "mean", for vectors "stddev", and any extra outputs."""
    return _moment_shapes(decoder) | dict(getattr(decoder, "extra_outputs", {}))


def _moment_shapes(decoder: Decoder) -> dict[str, tuple[int, ...]]:
    names = ["mean", "stddev"] if len(decoder.y_shape) == 1 else ["mean"]
    return dict.fromkeys(names, tuple(decoder.y_shape))


def predict(
    decoder: Decoder,
    h: tf.Tensor,
    z: tf.Tensor,
    x: tf.Tensor,
    owner: tf.Tensor,
    y: tf.Tensor | None = None,
) -> dict[str, tf.Tensor]:
    """p(y | x, h, z) at packed queries: `output_shapes`, or given y, the moments and "log_prob".

    h and z are [B, T, ...], and x, owner and any y are as in `Points`.
    """
    h, z, size = merge_time(h), merge_time(z), tf.size(owner)
    shapes = output_shapes(decoder) if y is None else _moment_shapes(decoder)
    order = _by_viewpoint(x) if getattr(decoder, "shares_viewpoints", False) else None

    def compute(part: slice) -> dict[str, tf.Tensor]:
        def chosen(field: tf.Tensor) -> tf.Tensor:
            return field[part] if order is None else tf.gather(field, order[part])

        distribution = _decode(decoder, h, z, chosen(x), chosen(owner))
        new = {name: getattr(distribution, name)() for name in shapes}
        if y is not None:
            new["log_prob"] = distribution.log_prob(chosen(y))
        return new

    scores = {} if y is None else {"log_prob": ()}
    results = chunking.concatenated(compute, shapes | scores, size, decoder.chunk_size)
    if order is None:
        return results
    return {name: tf.gather(results[name], tf.math.invert_permutation(order)) for name in results}


def _by_viewpoint(x: tf.Tensor) -> tf.Tensor:
    """An order of the queries in which those with the same x are neighbours."""
    return tf.argsort(tf.raw_ops.UniqueV2(x=x, axis=[0]).idx, stable=True)


def log_likelihood(
    decoder: Decoder,
    h: tf.Tensor,
    z: tf.Tensor,
    targets: Points,
    learned_x: bool,
    as_gaussian: bool = False,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns sum_i log p(y_i | x_i, h, z), which has a gradient, and its terms, which have none.

    h and z are [B, T, ...]. The gradient reaches x only if it is `learned_x`. Each term is a
    `training_score`: the decoder's own, if it has one.
    """
    h, z, score = merge_time(h), merge_time(z), getattr(decoder, "training_score", training_score)

    def terms_of(part: slice) -> tf.Tensor:
        points = Points(*(field[part] for field in targets))
        x, y, owner = chunking.rounded_up(points, points.owner[-1])
        return score(_decode(decoder, h, z, x, owner), y, as_gaussian)[: part.stop - part.start]

    with hoisted(decoder) as derived:
        inputs, size = [h, z, targets.x] if learned_x else [h, z], tf.size(targets.owner)
        sources = inputs + chunking.weight_sources(decoder, derived)
        chunk_size = getattr(decoder, "training_chunk_size", decoder.chunk_size)
        terms, slopes = chunking.sum_slopes(terms_of, sources, size, chunk_size)
    total = with_gradient(
        tf.reduce_sum(terms),
        sources,
        lambda upstream: [tf.cast(upstream, s.dtype) * s for s in slopes],
    )
    return total, terms


def training_score(p: tfp.distributions.Distribution, y: tf.Tensor, as_gaussian: bool) -> tf.Tensor:
    """log p(y), [P]. With `as_gaussian`, p is replaced by the Gaussian of its mean and variance."""
    if as_gaussian:
        p = p.copy(distribution=tfp.distributions.Normal(p.mean(), p.stddev()))
    return p.log_prob(y)


def _decode(
    decoder: Decoder, h: tf.Tensor, z: tf.Tensor, x: tf.Tensor, owner: tf.Tensor
) -> tfp.distributions.Distribution:
    """Hands the decoder only the scenes that these queries are about."""
    scenes, local_owner = tf.unique(owner)
    return decoder.decode(tf.gather(h, scenes), tf.gather(z, scenes), x, local_owner)
