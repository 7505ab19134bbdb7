"""The signatures of an export: a model's functions, and for pictures their PNG forms."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from export import png
from export.padding import real_steps
from snp_tf.inference.functions import Functions
from snp_tf.inference.guards import Spec, Tensors

_WITH_PICTURES = ["serving_default", "step", "render"]


class Signature(NamedTuple):
    specs: dict[str, Spec]
    function: Any


def signatures(functions: Functions) -> dict[str, Signature]:
    """Concrete functions of the inputs by name. Smoothing is left out: it needs the posterior."""
    names = ["start", "fork", *_WITH_PICTURES]
    traced = {name: _trace(functions, name, as_png=False) for name in names}
    if len(functions.config.data_shapes["y"]) > 1:
        traced |= {f"{name}_png": _trace(functions, name, as_png=True) for name in _WITH_PICTURES}
    return traced


def _trace(functions: Functions, name: str, as_png: bool) -> Signature:
    specs, body = dict(functions.specs[name]), functions.bodies[name]
    if as_png:
        body = _through_png(body, side=functions.config.data_shapes["y"][0])
        if "context_y" in specs:
            specs["context_y"] = Spec(specs["context_y"].axes[:-3], tf.string)

    def serve(inputs: Tensors) -> Tensors:
        return body(inputs | ({"length": real_steps(inputs)} if name == "serving_default" else {}))

    inputs = {key: tf.TensorSpec(spec.shape, spec.dtype, key) for key, spec in specs.items()}
    return Signature(specs, functions.guarded(serve, specs).get_concrete_function(**inputs))


def _through_png(body: Callable[[Tensors], Tensors], side: int) -> Callable[[Tensors], Tensors]:
    def serve(inputs: Tensors) -> Tensors:
        if "context_y" in inputs:
            pictures = png.decode(inputs["context_y"], inputs["context_count"], side)
            inputs = inputs | {"context_y": pictures}
        outputs = dict(body(inputs))
        # REST encodes a string output as base64 only if its name ends in _bytes.
        if "mean" in outputs:
            outputs["image_bytes"] = png.encode(outputs.pop("mean"))
        return outputs

    return serve
