"""Prediction: one sample of the future from the prior, which never sees a target."""

import collections
import functools
from typing import Any, NamedTuple

import tensorflow as tf

from snp_tf.episode import Outcome, Sets
from snp_tf.ops import gaussians
from snp_tf.ops.decoding import output_shapes, predict
from snp_tf.ops.gradients import forward_only
from snp_tf.ops.hoisting import hoisted
from snp_tf.ops.loops import scan
from snp_tf.ops.shapes import merge_time, sizes, split_time, swap_time
from snp_tf.process import Process, State
from snp_tf.support import seeds


class Belief(NamedTuple):
    """B streams after `steps` [B] steps. Step t draws its noise from `seed` [B, 2] and t."""

    state: State
    clock: tf.Tensor
    seed: tf.Tensor
    steps: tf.Tensor


class Scenes(NamedTuple):
    """What the decoder reads at each step, [B, T, ...]. `times` are the clock's states."""

    h: tf.Tensor
    z: tf.Tensor
    times: tf.Tensor


def rollout(
    model: Process, context: Sets, action: tf.Tensor, query_x: tf.Tensor, seed: tf.Tensor
) -> Any:
    """Predicts y at `query_x` [B, T, M, Dx], from the start of an episode.

    Returns a named tuple of [B, T, M, ...] tensors: `mean`, `stddev` (None for pictures), and then
    the decoder's `extra_outputs`. Any `reward` and `end` come last, and are [B, T].
    """
    with forward_only(), hoisted(model):
        _, scenes = advance(model, begin(model, seed), context, action)
        outputs = {"mean": None, "stddev": None} | decode(model, scenes, query_x)
    return _outputs_type(tuple(outputs))(**outputs)


@functools.cache
def _outputs_type(names: tuple[str, ...]) -> type:
    return collections.namedtuple("Outputs", names)


def begin(model: Process, seed: tf.Tensor) -> Belief:
    batch = sizes(seed)[0]
    clock = tf.zeros([batch, model.clock.state_size])
    return Belief(model.initial_state(batch), clock, seed, tf.zeros([batch], tf.int32))


def advance(
    model: Process,
    belief: Belief,
    context: Sets,
    action: tf.Tensor,
    length: tf.Tensor | None = None,
) -> tuple[Belief, Scenes]:
    """Takes T steps. The new belief is that after them all, or after each row's `length` [B]."""
    steps = sizes(context.count)[1]
    keys = seeds.derive(belief.seed[:, None], belief.steps[:, None] + tf.range(steps))
    noise = seeds.draw(tf.random.stateless_normal, merge_time(keys), model.noise_shape)
    times = model.times(action, belief.clock)
    drives = model.observe(context._replace(x=model.stamp(context.x, times)), action)

    def take_step(state: State, now: tuple) -> tuple:
        state, h, draw = model.step(state, *now)
        return state, [h, draw.z]

    inputs = drives, split_time(noise, like=context.count)
    if length is None:
        state, (h, z) = scan(take_step, belief.state, inputs, outputs=2)
        return Belief(state, times[:, -1], belief.seed, belief.steps + steps), Scenes(h, z, times)

    def take_real_step(state: State, now: tuple) -> tuple:
        stepped, results = take_step(state, now[0])
        choose = functools.partial(gaussians.choose, now[1])
        return tf.nest.map_structure(choose, stepped, state), results

    real = tf.range(steps) < length[:, None]
    state, (h, z) = scan(take_real_step, belief.state, (inputs, real), outputs=2)
    clock = tf.gather(tf.concat([belief.clock[:, None], times], 1), length, batch_dims=1)
    return Belief(state, clock, belief.seed, belief.steps + length), Scenes(h, z, times)


def advance_and_decode(
    model: Process,
    belief: Belief,
    context: Sets,
    action: tf.Tensor,
    query_x: tf.Tensor,
    length: tf.Tensor | None,
    span: tf.Tensor,
) -> tuple[Belief, dict[str, tf.Tensor]]:
    """`advance` and `decode`, `span` steps at a time, so that large states do not pile up."""
    spans = (sizes(context.count)[1] + span - 1) // span
    shapes = _step_shapes(model, sizes(query_x)[2])

    def take_span(index: tf.Tensor, belief: Belief, parts: dict[str, tf.TensorArray]) -> tuple:
        first = index * span
        sets, actions, x = tf.nest.map_structure(
            lambda tensor: tensor[:, first : first + span], (context, action, query_x)
        )
        left = None if length is None else tf.clip_by_value(length - first, 0, sizes(x)[1])
        belief, scenes = advance(model, belief, sets, actions, left)
        outputs = decode(model, scenes, x)
        return index + 1, belief, {n: parts[n].write(index, swap_time(outputs[n])) for n in shapes}

    empty = {name: tf.TensorArray(tf.float32, spans, infer_shape=False) for name in shapes}
    _, belief, parts = tf.while_loop(
        lambda index, *_: index < spans, take_span, (0, belief, empty), parallel_iterations=1
    )
    batch, steps = sizes(query_x)[:2]
    return belief, {
        name: swap_time(tf.reshape(parts[name].concat(), [steps, batch, *shape]))
        for name, shape in shapes.items()
    }


def present(model: Process, belief: Belief) -> Scenes:
    """The scene of the belief's last step, with T = 1."""
    h = model.dynamics.output(belief.state.memory)
    return Scenes(h[:, None], belief.state.z[:, None], belief.clock[:, None])


def decode(model: Process, scenes: Scenes, query_x: tf.Tensor) -> dict[str, tf.Tensor]:
    """The decoder's outputs at `query_x` [B, T, M, Dx], each [B, T, M, ...], and any outcomes."""
    batch, length, count, _ = sizes(query_x)
    x = merge_time(merge_time(model.stamp(query_x, scenes.times)))
    owner = tf.range(batch * length * count) // tf.maximum(count, 1)
    predicted = predict(model.decoder, scenes.h, scenes.z, x, owner)
    if model.outcomes:
        predicted |= outcomes(model, scenes)._asdict()
    return {
        name: tf.reshape(predicted[name], [batch, length, *shape])
        for name, shape in _step_shapes(model, count).items()
    }


def outcomes(model: Process, scenes: Scenes) -> Outcome:
    """Each step's expected reward and chance of an end, [B, T]."""
    predicted = model.outcomes(model.outcomes.read(*map(merge_time, scenes)))
    return Outcome(*(split_time(field, like=scenes.z) for field in predicted))


def _step_shapes(model: Process, queries: Any) -> dict[str, tuple]:
    """The shapes of what `decode` gives for one scene."""
    shapes = {name: (queries, *shape) for name, shape in output_shapes(model.decoder).items()}
    return shapes | dict.fromkeys(Outcome._fields if model.outcomes else (), ())


def track_shapes(model: Process) -> dict[str, tuple[int, ...]]:
    """The shape of each track in one scene, [parts, ...]. Most decoders declare none."""
    return dict(getattr(model.decoder, "track_shapes", {}))


def tracks(model: Process, scenes: Scenes) -> dict[str, tf.Tensor]:
    """What the decoder says of the scenes' parts, by name, each [B, T, parts, ...]."""
    decoder: Any = model.decoder
    rows, leading = decoder.tracks(merge_time(scenes.h), merge_time(scenes.z)), sizes(scenes.h)[:2]
    return {
        name: tf.reshape(rows[name], [*leading, *shape])
        for name, shape in track_shapes(model).items()
    }
