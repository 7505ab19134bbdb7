"""The loop over time."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from snp_tf.ops.shapes import sizes, swap_time


def scan(
    step: Callable[[Any, Any], tuple[Any, Sequence[tf.Tensor]]],
    state: Any,
    inputs: Any,
    outputs: int,
) -> tuple[Any, list[tf.Tensor]]:
    """Repeats `state, results = step(state, inputs[:, t])`. Returns the last state and all results.

    `inputs` is any nest of [B, T, ...] tensors and Nones, and a step has `outputs` float results,
    which are stacked as [B, T, ...]. Unlike `tf.scan`, this does not keep every state.
    """
    leaves = tf.nest.flatten(inputs)
    length = sizes(leaves[0])[1]
    if leaves[0].shape[1] == 1:
        # For a stream's single step, a loop would cost as much as a small model does.
        now = [None if leaf is None else tf.squeeze(leaf, 1) for leaf in leaves]
        state, results = step(state, tf.nest.pack_sequence_as(inputs, now))
        return state, [result[:, None] for result in results]
    queues = [
        None if leaf is None else tf.TensorArray(leaf.dtype, length).unstack(swap_time(leaf))
        for leaf in leaves
    ]

    def body(t: tf.Tensor, state: Any, stacks: list[tf.TensorArray]) -> tuple:
        now = [None if queue is None else queue.read(t) for queue in queues]
        state, results = step(state, tf.nest.pack_sequence_as(inputs, now))
        return t + 1, state, [a.write(t, b) for a, b in zip(stacks, results, strict=True)]

    start = 0, state, [tf.TensorArray(tf.float32, length) for _ in range(outputs)]
    # Steps over maps must not overlap: oneDNN's fused convolution-and-add corrupts memory if it
    # runs twice at once. Steps over vectors are faster when they do.
    overlap = 10 if len(leaves[0].shape) <= 3 else 1
    _, state, stacks = tf.while_loop(
        lambda t, *_: t < length, body, start, parallel_iterations=overlap
    )
    return state, [swap_time(stack.stack()) for stack in stacks]
