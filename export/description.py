"""What an export says of itself, for a client that has nothing else to go by."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from export import png
from export.signatures import Signature
from snp_tf.inference.functions import Functions
from snp_tf.ops.decoding import output_shapes
from snp_tf.process import Process
from snp_tf.rollout import track_shapes

_CONVENTIONS = {
    "sizes": "B rows, T steps, N context slots and M queries a step. A request chooses all four.",
    "context_x": "Places or viewpoints, in the training data's units. For color_shapes, the crop's "
    "top-left (row, column) over (canvas side - view side). For color_cube and multi_object, "
    "(cos u, sin u, u) of the camera's angle. For model.camera pinhole, the top three rows of the "
    "camera-to-world matrix in the data's own coordinates, whose axes are as model.camera_axes "
    "says (opencv: right, down, forward; opengl: right, up, back), then (fx, fy, cx, cy) over the "
    "square image's side.",
    "context_y": "Values, or RGB pictures with rows from the top. For _png, PNG files.",
    "context_count": "The first so many slots are real. The others may hold anything. For a "
    "server, an empty context is one slot and a count of 0.",
    "length": "How many of the row's T steps are real. Its state is the one after them. Behind a "
    "batching server, which appends steps, take states from rollout and not from serving_default.",
    "query_x": "Where to predict, in the units of context_x.",
    "action": "What leads into the step, as in the training data: one-hot in the built-in worlds. "
    "From act, the one to take next.",
    "goal_y": "The observation that act_towards steers to, in the units of context_y.",
    "reward": "The step's expected reward, in one sampled future.",
    "end": "The chance that the episode ends with this step.",
    "seed": "A row's result depends on that row and its seed alone.",
    "sample_count": "For tracks, a row has K seeds or states. The first so many are its samples.",
    "mean": "y at the queries in one sampled future. Pictures are in [0, 1]. A batching server may "
    "return more steps and queries than were asked for: keep the first T and M.",
    "stddev": "The spread of y within that future. Other seeds show the rest of the uncertainty.",
    "image_bytes": "The mean, as PNG files.",
    "state": "Opaque, and valid for this version of the model only. start, then step and render "
    "T times, equals a rollout. fork gives a state another seed, and so another future.",
}
_TRACKS = {
    "place": "Where each part is, in the training data's coordinates.",
    "velocity": "How far each part moves in one step, in the units of place.",
    "presence": "From 0 for a part that is not in the scene, to 1 for one that is.",
    "colour": "Each part's red, green and blue, from 0 to 1.",
}


def _conventions(model: Process) -> dict[str, str]:
    """The usual meanings, as changed by what the model's parts declare."""
    texts = dict(_CONVENTIONS)
    if model.takes_missing:
        texts["context_y"] = "Values in the training data's units. NaN is a missing value."
    if model.timed:
        texts["action"] = (
            "The step's time in ticks, which must not go back. A table's are in table.json."
        )
    if model.is_exact:
        texts["mean"] = "The mean of y at the queries. It is exact, and the same for every seed."
        texts["stddev"] = "The whole spread of y."
    further = dict.fromkeys(output_shapes(model.decoder), "A further output at each query.")
    declared = dict(getattr(model.decoder, "conventions", {}))
    for name in track_shapes(model):
        meaning = (_TRACKS | declared).get(name, "A further track of each part.")
        texts[f"{name}_mean"] = f"{meaning} This is the mean over the row's samples."
        texts[f"{name}_stddev"] = f"The standard deviation of {name} over the row's samples."
    return further | texts | declared


def describe(functions: Functions, signatures: Mapping[str, Signature]) -> dict[str, Any]:
    described = {name: _describe(signature) for name, signature in signatures.items()}
    used = {name for sides in described.values() for side in sides.values() for name in side}
    limits = dict(functions.limits)
    if "image_bytes" in used:
        limits["png_bytes"] = png.most_bytes(functions.config.data_shapes["y"][0])
    texts = _conventions(functions.model)
    return {
        "model": dataclasses.asdict(functions.config),
        "signatures": described,
        "limits": limits,
        "needs_tf32_off": functions.tiled,
        "conventions": {name: text for name, text in texts.items() if name in {"sizes", *used}},
    }


def _describe(signature: Signature) -> dict[str, dict]:
    inputs = {
        name: {"shape": list(spec.axes), "dtype": spec.dtype.name}
        for name, spec in signature.specs.items()
    }
    leading = signature.specs.get("query_x") or signature.specs.get("context_count")
    letters = leading.axes if leading else ("B",)

    def output(tensor: tf.Tensor) -> dict[str, Any]:
        shape = [size or letters[index] for index, size in enumerate(tensor.shape)]
        return {"shape": shape, "dtype": tensor.dtype.name}

    outputs = {
        name: output(tensor) for name, tensor in signature.function.structured_outputs.items()
    }
    return {"inputs": inputs, "outputs": outputs}
