"""Prediction: one sample of the future from the prior, which never sees a target."""

import tensorflow as tf

from snp_tf.decoding import predict
from snp_tf.episode import Sets
from snp_tf.gradients import forward_only
from snp_tf.layers.hoisting import hoisted
from snp_tf.process import Process, State
from snp_tf.shapes import merge_time, sizes, split_time
from snp_tf.support import seeds


def rollout(
    model: Process, context: Sets, action: tf.Tensor, query_x: tf.Tensor, seed: tf.Tensor
) -> tuple[tf.Tensor, State]:
    """Returns the mean of y at `query_x` [B, T, M, Dx], as [B, T, M, ...], and the last state.

    Step t of a row draws its noise from that row's `seed` [B, 2] and t alone.
    """
    keys = seeds.derive(seed[:, None], tf.range(sizes(context.count)[1]))
    noise = seeds.draw(tf.random.stateless_normal, merge_time(keys), model.noise_shape)
    with forward_only(), hoisted(model):
        drives = model.observe(context, action)
        trajectory = model.unroll(drives, split_time(noise, like=context.count))
        mean = predict(model.decoder, trajectory.h, trajectory.z, query_x, lambda y: y.mean())
    return mean, trajectory.final
