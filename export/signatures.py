"""The functions that an export offers. Dimension 0 is always the batch."""

import tensorflow as tf

from snp_tf.configs import Config
from snp_tf.episode import Sets
from snp_tf.process import Process
from snp_tf.rollout import Rollout, rollout
from snp_tf.shapes import sizes


def input_specs(config: Config) -> dict[str, tf.TensorSpec]:
    shapes = config.data_shapes
    pictures = len(shapes["y"]) > 1
    inputs = {
        "context_x": ([None, None, None, *shapes["x"]], tf.float32),
        "context_y": ([None, None, None, *shapes["y"]], tf.uint8 if pictures else tf.float32),
        "context_count": ([None, None], tf.int32),
        "query_x": ([None, None, None, *shapes["x"]], tf.float32),
        "seed": ([None, 2], tf.int32),
    }
    if shapes["action"] != (0,):
        inputs["action"] = ([None, None, *shapes["action"]], tf.float32)
    return {name: tf.TensorSpec(shape, dtype, name) for name, (shape, dtype) in inputs.items()}


def serving_default(config: Config, model: Process) -> tf.types.experimental.ConcreteFunction:
    """The prior rollout, as a concrete function of the inputs by name."""
    specs = input_specs(config)

    @tf.function(autograph=False)
    def serve(**inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        inputs = _checked(inputs, specs)
        context = Sets(inputs["context_x"], inputs["context_y"], inputs["context_count"])
        batch, length = sizes(context.count)
        action = inputs.get("action", tf.zeros([batch, length, 0]))
        result = rollout(model, context, action, inputs["query_x"], inputs["seed"])
        state = _pack(result, inputs["seed"], length)
        if result.stddev is None:
            return {"mean": tf.clip_by_value(result.mean, 0.0, 1.0), "state": state}
        return {"mean": result.mean, "stddev": result.stddev, "state": state}

    return serve.get_concrete_function(**specs)


def _checked(inputs: dict[str, tf.Tensor], specs: dict[str, tf.TensorSpec]) -> dict[str, tf.Tensor]:
    """A server does not enforce a signature's shapes, and sizes that disagree could broadcast."""
    count = inputs["context_count"]
    steps, slots = tf.shape(count), tf.shape(inputs["context_x"])[:3]
    leading = {"context_y": slots, "seed": steps[:1]}
    checks = [
        _require(tf.reduce_all(steps > 0), "context_count must have a row and a step."),
        _require((count >= 0) & (count <= slots[2]), "context_count must be between 0 and N."),
    ]
    for name, tensor in inputs.items():
        expected = leading.get(name, steps)
        agrees = tf.shape(tensor)[: expected.shape[0]] == expected
        checks.append(_require(agrees, f"{name} disagrees with the other inputs on B, T or N."))
    with tf.control_dependencies(checks):
        return {name: tf.ensure_shape(inputs[name], specs[name].shape, name) for name in inputs}


def _require(condition: tf.Tensor, message: str) -> tf.Operation:
    return tf.debugging.Assert(tf.reduce_all(condition), [message])


def _pack(result: Rollout, seed: tf.Tensor, steps: tf.Tensor) -> tf.Tensor:
    """[B, S] float32: the model's state and clock, then the seed and the number of steps taken.

    Integers go in 16-bit halves, which float32 and JSON carry exactly.
    """
    integers = tf.concat([seed, tf.fill([sizes(seed)[0], 1], steps)], 1)
    halves = tf.cast(tf.bitcast(integers, tf.uint16), tf.float32)
    parts = [*tf.nest.flatten(result.state), result.clock, halves]
    rows = sizes(seed)[0]
    return tf.concat([tf.reshape(part, [rows, part.shape[1:].num_elements()]) for part in parts], 1)
