"""Smoothing: a sample of every step given the observations of all steps, later ones included."""

import tensorflow as tf

from snp_tf.episode import Sets
from snp_tf.ops.decoding import predict
from snp_tf.ops.shapes import sizes
from snp_tf.process import Process, Trajectory
from snp_tf.rollout import Scenes
from snp_tf.support import seeds
from snp_tf.support.seeds import Stream


def smooth(
    model: Process, observed: Sets, action: tf.Tensor, seed: tf.Tensor, proposals: tf.Tensor
) -> Scenes:
    """Draws `proposals` paths from the posterior q, and keeps one with probability proportional to

        w = p(observed | z) p(z) / q(z | observed).

    The weights let later steps speak even where q does not read them, and correct q where it does.
    Paths are drawn in turn, so memory does not grow with their number.
    """
    batch, length = sizes(observed.count)
    times = model.times(action)
    observed = observed._replace(x=model.stamp(observed.x, times))
    drives = model.observe(observed, action, observed._replace(count=0 * observed.count))
    # After the last observation there is nothing to learn, and the prior is the exact answer.
    informed = tf.cumsum(observed.count, axis=1, reverse=True) > 0
    x, y, owner = observed.packed()

    def propose(index: tf.Tensor) -> Trajectory:
        keys = seeds.derive(seed, Stream.SAMPLES - index)
        return model.unroll(drives, model.draw_noise(keys, length), informed)

    def log_weight(index: tf.Tensor) -> tf.Tensor:
        path = propose(index)
        log_prob = predict(model.decoder, path.h, path.z, x, owner, y)["log_prob"]
        log_likelihood = tf.math.unsorted_segment_sum(log_prob, owner // length, batch)
        return log_likelihood + tf.reduce_sum(path.log_ratio(), 1)

    def best_proposal() -> tf.Tensor:
        """Adding Gumbel noise and taking the largest is a draw in proportion to w."""
        log_weights = tf.map_fn(
            log_weight, tf.range(proposals), fn_output_signature=tf.float32, parallel_iterations=1
        )
        keys = seeds.derive(seed, Stream.RESAMPLING)
        gumbel = -tf.math.log(
            -tf.math.log(seeds.draw(tf.random.stateless_uniform, keys, [proposals]))
        )
        return tf.argmax(tf.transpose(log_weights) + gumbel, 1, tf.int32)

    path = propose(tf.cond(proposals > 1, best_proposal, lambda: tf.zeros([batch], tf.int32)))
    return Scenes(path.h, path.z, times)
