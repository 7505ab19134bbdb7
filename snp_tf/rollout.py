"""Prediction: one sample of the future from the prior, which never sees a target."""

from typing import NamedTuple

import tensorflow as tf

from snp_tf.decoding import predict
from snp_tf.episode import Sets
from snp_tf.gradients import forward_only
from snp_tf.layers.hoisting import hoisted
from snp_tf.process import Process, State
from snp_tf.shapes import merge_time, sizes, split_time
from snp_tf.support import seeds


class Rollout(NamedTuple):
    """y at the queries, [B, T, M, ...], and the states after step T. Pictures have no `stddev`."""

    state: State
    clock: tf.Tensor
    mean: tf.Tensor
    stddev: tf.Tensor | None = None


def rollout(
    model: Process, context: Sets, action: tf.Tensor, query_x: tf.Tensor, seed: tf.Tensor
) -> Rollout:
    """Predicts y at `query_x` [B, T, M, Dx].

    Step t of a row draws its noise from that row's `seed` [B, 2] and t alone.
    """
    batch, length, count, _ = sizes(query_x)
    keys = seeds.derive(seed[:, None], tf.range(length))
    noise = seeds.draw(tf.random.stateless_normal, merge_time(keys), model.noise_shape)
    with forward_only(), hoisted(model):
        times = model.times(action)
        drives = model.observe(context._replace(x=model.stamp(context.x, times)), action)
        trajectory = model.unroll(drives, split_time(noise, like=context.count))
        x = merge_time(merge_time(model.stamp(query_x, times)))
        owner = tf.repeat(tf.range(batch * length), count)
        predicted = predict(model.decoder, trajectory.h, trajectory.z, x, owner)
    shape = [batch, length, count, *model.decoder.y_shape]
    by_query = {name: tf.reshape(values, shape) for name, values in predicted.items()}
    return Rollout(trajectory.final, times[:, -1], **by_query)
