"""The signatures of an export: a model's functions, and for pictures their PNG forms."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from export import png
from snp_tf.inference.functions import Functions
from snp_tf.inference.guards import Spec, Tensors
from snp_tf.ops.shapes import sizes

Body = Callable[[Tensors], Tensors]

_AS_THEY_ARE = ("start", "step", "render", "fork", "act", "act_towards")


class Signature(NamedTuple):
    specs: dict[str, Spec]
    function: Any


def signatures(functions: Functions) -> dict[str, Signature]:
    """Concrete functions of the inputs by name. Smoothing is left out: it needs the posterior.

    A batching server pads requests to the same T without saying so. `rollout` therefore takes each
    row's `length`. A signature cannot have an optional input in Python or over REST, so
    `serving_default` is the same function with a length of T.
    """
    specs, bodies = functions.specs, functions.bodies
    length = {"length": Spec(("B",), tf.int32)}
    offered = {
        "serving_default": (_at_full_length(bodies["rollout"]), specs["rollout"]),
        "rollout": (bodies["rollout"], specs["rollout"] | length),
        **{name: (bodies[name], specs[name]) for name in _AS_THEY_ARE if name in bodies},
    }
    if "tracks" in bodies:
        offered["tracks"] = _across_samples(bodies["tracks"], specs["tracks"] | length, "seed")
        offered["current_tracks"] = _across_samples(
            bodies["current_tracks"], specs["current_tracks"], "state"
        )
    if functions.pictures:
        side = functions.config.data_shapes["y"][0]
        for name in ("serving_default", "rollout", "step", "render", "tracks"):
            if name in offered:
                offered[f"{name}_png"] = _through_png(*offered[name], side)
    return {name: _trace(functions, name, *parts) for name, parts in offered.items()}


def _trace(functions: Functions, name: str, body: Body, specs: dict[str, Spec]) -> Signature:
    inputs = {key: tf.TensorSpec(spec.shape, spec.dtype, key) for key, spec in specs.items()}
    return Signature(specs, functions.guarded(name, body, specs).get_concrete_function(**inputs))


def _at_full_length(body: Body) -> Body:
    def serve(inputs: Tensors) -> Tensors:
        shape = tf.shape(inputs["context_count"])
        return body(inputs | {"length": tf.fill(shape[:1], shape[1])})

    return serve


def _across_samples(
    body: Body, specs: dict[str, Spec], varied: str
) -> tuple[Body, dict[str, Spec]]:
    """The mean and standard deviation of each output, over a row's K values of the input `varied`.

    A batching server pads K, so only the first `sample_count` of them are read.
    """

    def serve(inputs: Tensors) -> Tensors:
        batch, slots, _ = sizes(inputs[varied])
        real = tf.sequence_mask(inputs["sample_count"], slots)
        owner, _ = tf.unstack(chosen := tf.where(real), 2, axis=1)
        rows = {name: tf.gather(inputs[name], owner) for name in specs if name != varied}
        outputs = {}
        for name, values in body(rows | {varied: tf.gather_nd(inputs[varied], chosen)}).items():
            mean = tf.math.unsorted_segment_mean(values, owner, batch)
            squares = tf.square(values - tf.gather(mean, owner))
            variance = tf.math.unsorted_segment_mean(squares, owner, batch)
            for moment, tensor in [("mean", mean), ("stddev", tf.sqrt(variance))]:
                outputs[f"{name}_{moment}"] = tf.ensure_shape(tensor, values.shape)
        return outputs

    several = specs[varied]._replace(axes=("B", "K", *specs[varied].axes[1:]))
    return serve, specs | {varied: several, "sample_count": Spec(("B",), tf.int32)}


def _through_png(body: Body, specs: dict[str, Spec], side: int) -> tuple[Body, dict[str, Spec]]:
    def serve(inputs: Tensors) -> Tensors:
        if "context_y" in inputs:
            pictures = png.decode(inputs["context_y"], inputs["context_count"], side)
            inputs = inputs | {"context_y": pictures}
        outputs = dict(body(inputs))
        # REST encodes a string output as base64 only if its name ends in _bytes.
        if "mean" in outputs:
            outputs["image_bytes"] = png.encode(outputs.pop("mean"))
        return outputs

    if "context_y" in specs:
        specs = specs | {"context_y": Spec(specs["context_y"].axes[:-3], tf.string)}
    return serve, specs
