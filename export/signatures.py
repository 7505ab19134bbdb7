"""The signatures of an export: a model's functions, and for pictures their PNG forms."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from export import png
from snp_tf.inference.functions import Functions
from snp_tf.inference.guards import Spec, Tensors

Body = Callable[[Tensors], Tensors]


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
        **{name: (bodies[name], specs[name]) for name in ("start", "step", "render", "fork")},
    }
    if functions.pictures:
        side = functions.config.data_shapes["y"][0]
        for name in ("serving_default", "rollout", "step", "render"):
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
