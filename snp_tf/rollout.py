"""Prediction: one sample of the future from the prior, which never sees a target."""

import functools
from typing import NamedTuple

import tensorflow as tf

from snp_tf.episode import Sets
from snp_tf.ops import gaussians
from snp_tf.ops.decoding import predict
from snp_tf.ops.gradients import forward_only
from snp_tf.ops.hoisting import hoisted
from snp_tf.ops.loops import scan
from snp_tf.ops.shapes import merge_time, sizes, split_time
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


class Moments(NamedTuple):
    """y at the queries, [B, T, M, ...]. Pictures have no `stddev`."""

    mean: tf.Tensor
    stddev: tf.Tensor | None = None


def rollout(
    model: Process, context: Sets, action: tf.Tensor, query_x: tf.Tensor, seed: tf.Tensor
) -> Moments:
    """Predicts y at `query_x` [B, T, M, Dx], from the start of an episode."""
    with forward_only(), hoisted(model):
        _, scenes = advance(model, begin(model, seed), context, action)
        return decode(model, scenes, query_x)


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

    def take_and_keep(states: tuple[State, State], now: tuple) -> tuple:
        state, results = take_step(states[0], now[0])
        choose = functools.partial(gaussians.choose, now[1])
        return (state, tf.nest.map_structure(choose, state, states[1])), results

    counted = tf.range(steps) < length[:, None]
    (_, kept), (h, z) = scan(take_and_keep, (belief.state,) * 2, (inputs, counted), outputs=2)
    clock = tf.gather(times, length - 1, batch_dims=1)
    return Belief(kept, clock, belief.seed, belief.steps + length), Scenes(h, z, times)


def present(model: Process, belief: Belief) -> Scenes:
    """The scene of the belief's last step, with T = 1."""
    h = model.dynamics.output(belief.state.memory)
    return Scenes(h[:, None], belief.state.z[:, None], belief.clock[:, None])


def decode(model: Process, scenes: Scenes, query_x: tf.Tensor) -> Moments:
    batch, length, count, _ = sizes(query_x)
    x = merge_time(merge_time(model.stamp(query_x, scenes.times)))
    owner = tf.range(batch * length * count) // tf.maximum(count, 1)
    predicted = predict(model.decoder, scenes.h, scenes.z, x, owner)
    shape = [batch, length, count, *model.decoder.y_shape]
    return Moments(**{name: tf.reshape(values, shape) for name, values in predicted.items()})
