"""Loops over packed points a chunk at a time, so that activations take bounded memory."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from snp_tf.episode import Points
from snp_tf.ops.shapes import sizes


def fold(update: Callable[[Any, slice], Any], start: Any, size: tf.Tensor, chunk_size: int) -> Any:
    """Repeats `total = update(total, part)` for slices that cover `size` points.

    The slices are as equal as can be: a short last one would be slow, and so is each new shape.
    """
    chunks = _count(size, chunk_size)

    def body(index: tf.Tensor, total: Any) -> tuple:
        first, end = (
            i * (size // chunks) + tf.minimum(i, size % chunks) for i in (index, index + 1)
        )
        return index + 1, update(total, slice(first, end))

    _, total = tf.while_loop(lambda i, _: i < chunks, body, (0, start), parallel_iterations=1)
    return total


def concatenated(
    compute: Callable[[slice], dict[str, tf.Tensor]],
    shapes: dict[str, tuple[int, ...]],
    size: tf.Tensor,
    chunk_size: int,
) -> dict[str, tf.Tensor]:
    """The results [size, *shape] of `compute(part)`, by name, for the slices of `fold`.

    Scattering them into place would take quadratic time, since each scatter copies the whole.
    """

    def append(done: tuple, part: slice) -> tuple:
        (index, lists), new = done, compute(part)
        return index + 1, {name: lists[name].write(index, new[name]) for name in shapes}

    chunks = _count(size, chunk_size)
    empty = {
        name: tf.TensorArray(tf.float32, chunks, element_shape=[None, *shape], infer_shape=False)
        for name, shape in shapes.items()
    }
    _, lists = fold(append, (0, empty), size, chunk_size)
    return {name: tf.reshape(lists[name].concat(), [size, *shapes[name]]) for name in shapes}


def _count(size: tf.Tensor, chunk_size: int) -> tf.Tensor:
    return (size + chunk_size - 1) // chunk_size


def rounded_up(points: Points, owner: tf.Tensor | int) -> Points:
    """Appends blank points of set `owner`, at most 3% more, to make their number round.

    oneDNN compiles code for each new shape, which costs a small model a fifth of its step. And
    given no maps, its convolution returns the input's shape, so there is always at least one point.
    """
    size, powers = tf.size(points.owner), 2 ** tf.range(20)
    missing = tf.maximum(-size % tf.reduce_max(tf.where(32 * powers <= size, powers, 1)), 1 - size)

    def pad(field: tf.Tensor, value: tf.Tensor | int = 0) -> tf.Tensor:
        padding = [[0, missing]] + [[0, 0]] * (len(field.shape) - 1)
        return tf.pad(field, padding, constant_values=value)

    return Points(pad(points.x), pad(points.y), pad(points.owner, owner))


def sum_slopes(
    terms_of: Callable[[slice], tf.Tensor], sources: list, size: tf.Tensor, chunk_size: int
) -> tuple[tf.Tensor, list[tf.Tensor]]:
    """Returns one term per point, [size], and the gradient of their sum for each source.

    Each chunk's gradient is taken at once, which frees its activations before the next begins.
    """

    def add_chunk(total: tuple, part: slice) -> tuple:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(sources)
            terms = terms_of(part)
        places = tf.range(part.start, part.stop)[:, None]
        slopes = list(map(_add, total[1], tape.gradient(terms, sources), strict=True))
        return tf.tensor_scatter_nd_update(total[0], places, terms), slopes

    zeros = tf.zeros([size]), [tf.zeros(sizes(source), source.dtype) for source in sources]
    return tf.nest.map_structure(tf.stop_gradient, fold(add_chunk, zeros, size, chunk_size))


def _add(total: tf.Tensor, slope: tf.Tensor | tf.IndexedSlices | None) -> tf.Tensor:
    if isinstance(slope, tf.IndexedSlices):
        return tf.tensor_scatter_nd_add(total, slope.indices[:, None], slope.values)
    return total if slope is None else total + slope


def weight_sources(layer: keras.layers.Layer, derived: dict) -> list:
    """All that `layer` may read as weights, given what `hoisted(layer)` yielded."""
    hoisted = [s for child, values in derived.items() for s in child.gradient_sources(values)]
    return hoisted + [v.value for v in layer.trainable_variables]
