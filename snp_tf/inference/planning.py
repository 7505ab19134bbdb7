"""Chooses actions by the cross-entropy method, through the model's own step and without rendering.

    repeat: draw K sequences of H actions -> imagine them all -> fit a Gaussian to the best

The plan's first action is taken, and the next step is planned afresh. Each sequence is imagined
along the prior's mean.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from snp_tf import rollout
from snp_tf.episode import Sets
from snp_tf.models.configs import AgentConfig
from snp_tf.ops.loops import scan
from snp_tf.ops.shapes import sizes
from snp_tf.process import Process
from snp_tf.rollout import Belief, Scenes
from snp_tf.support import seeds
from snp_tf.support.actions import ActionSpace

# From the scenes [R, H, ...] that follow R sequences of actions to their scores [R].
Score = Callable[[Scenes], tf.Tensor]

_ELITE_SHARE = 1 / 8
# Between the noise of neighbouring steps. Independent pushes would cancel, and go nowhere.
_CORRELATION = 0.7
_LEAST_SPREAD = 0.05


def next_action(
    config: AgentConfig, model: Process, belief: Belief, goal: tf.Tensor | None
) -> tf.Tensor:
    """For the most reward, or towards each stream's `goal`."""
    score = expected_return(model, config.discount) if goal is None else nearness(model, goal)
    return plan(config, model, belief, score)


def plan(config: AgentConfig, model: Process, belief: Belief, score: Score) -> tf.Tensor:
    """The next action of each of B streams, [B, A]. It is NaN if a score is not finite."""
    space, count, horizon = config.actions, config.candidates, config.horizon
    shape, batch = [count, horizon, len(space.low)], sizes(belief.seed)[0]
    # A rollout's step t draws from stream t.
    keys = seeds.derive(belief.seed, int(seeds.Stream.PLANNER) - tf.cast(belief.steps, tf.int64))
    noise = seeds.draw(tf.random.stateless_normal, keys, [config.iterations, *shape])
    noise = tf.einsum("ts,...sa->...ta", _smoothing(horizon), noise)
    candidates = tf.nest.map_structure(lambda rows: tf.repeat(rows, count, 0), belief)

    mean, spread, elite_count = 0.0, 1.0, max(1, round(_ELITE_SHARE * count))
    for draws in tf.unstack(noise, config.iterations, axis=1):
        draws = mean + spread * draws
        actions = as_actions(space, tf.reshape(draws, [batch * count, *shape[1:]]))
        scores = tf.reshape(score(imagine(config, model, candidates, actions)), [batch, count])
        best = tf.math.top_k(scores, elite_count).indices
        elites = tf.gather(draws, best, batch_dims=1)
        mean = tf.reduce_mean(elites, 1, keepdims=True)
        spread = tf.math.reduce_std(elites, 1, keepdims=True) + _LEAST_SPREAD
    first = tf.reduce_mean(as_actions(space, elites[:, :, 0]), 1)
    action = as_actions(space, first) if space.discrete else _within(space, first)
    return tf.where(tf.reduce_all(tf.math.is_finite(scores), 1, keepdims=True), action, np.nan)


def as_actions(space: ActionSpace, draws: tf.Tensor) -> tf.Tensor:
    """Any numbers [..., A] as actions: the largest is the choice, or -1 to 1 spans the bounds."""
    if space.discrete:
        return tf.one_hot(tf.argmax(draws, -1), len(space.low))
    return _within(space, (space.high + space.low) / 2 + (space.high - space.low) / 2 * draws)


def imagine(config: AgentConfig, model: Process, belief: Belief, action: tf.Tensor) -> Scenes:
    """What follows from actions [R, H, A], with no context and no noise."""
    rows, horizon, _ = sizes(action)
    x, y = (tf.zeros([rows, horizon, 0, *config.data_shapes[name]]) for name in "xy")
    y = tf.cast(y, tf.uint8) if len(y.shape) > 4 else y
    times = model.times(action, belief.clock)
    nothing = Sets(model.stamp(x, times), y, tf.zeros([rows, horizon], tf.int32))
    calm = tf.zeros([rows, *model.noise_shape])

    def take_step(state: Any, drives: Any) -> tuple:
        state, h, draw = model.step(state, drives, calm)
        return state, [h, draw.z]

    h, z = scan(take_step, belief.state, model.observe(nothing, action), outputs=2)[1]
    return Scenes(h, z, times)


def expected_return(model: Process, discount: float) -> Score:
    """sum_k g^k r_k + g^H V, where each step's chance of an end lowers all that come after it.

    V is zero, unless the model has learned a `value`.
    """

    def score(scenes: Scenes) -> tf.Tensor:
        reward, end = rollout.outcomes(model, scenes)
        carried = discount * (1 - end)
        total = tf.reduce_sum(tf.math.cumprod(carried, 1, exclusive=True) * reward, 1)
        if value := getattr(model, "value", None):
            last = model.outcomes.read(*(field[:, -1] for field in scenes))
            total += tf.reduce_prod(carried, 1) * value(last)
        return total

    return score


def nearness(model: Process, goal: tf.Tensor) -> Score:
    """Minus the summed distance of z from that of each stream's `goal`, a y [B, ...]."""
    encoder: Any = model.encoder
    target = encoder.z_of(tf.image.convert_image_dtype(goal, tf.float32))

    def score(scenes: Scenes) -> tf.Tensor:
        targets = tf.repeat(target, sizes(scenes.z)[0] // sizes(target)[0], 0)
        return -tf.reduce_sum(tf.norm(scenes.z - targets[:, None], axis=-1), 1)

    return score


def _within(space: ActionSpace, action: tf.Tensor) -> tf.Tensor:
    return tf.clip_by_value(action, space.low.astype(np.float32), space.high.astype(np.float32))


def _smoothing(steps: int) -> np.ndarray:
    """Turns independent noise into an autoregressive sequence of the same variance."""
    lags = abs(np.arange(steps) - np.arange(steps)[:, None])
    return np.linalg.cholesky(_CORRELATION**lags).astype(np.float32)
