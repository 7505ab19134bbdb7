"""The training objective, L_SNP + alpha L_PD: equations 6 and 8 of the paper."""

from typing import NamedTuple

import tensorflow as tf

from snp_tf.episode import Episode, Outcome, Points
from snp_tf.ops.decoding import log_likelihood
from snp_tf.ops.gradients import forward_only
from snp_tf.ops.hoisting import hoisted
from snp_tf.ops.shapes import merge_time, repeat_rows, sizes
from snp_tf.process import Drives, Process
from snp_tf.support import seeds
from snp_tf.support.seeds import Stream


class Passes(NamedTuple):
    """The randomness of K passes over B episodes. Each pass gives one ELBO.

    Attributes:
        noise: [K * B, T, ...] standard normal.
        use_posterior: [K * B, T] bool, or None if no step uses it.
        scorer: [K * B, T], a permutation of the steps: whose z reconstructs each step's targets.
        score_prior: [K * B, T] bool, where a z of the prior does so too. In the paper, nowhere.
    """

    noise: tf.Tensor
    use_posterior: tf.Tensor | None
    scorer: tf.Tensor
    score_prior: tf.Tensor


class Terms(NamedTuple):
    """The parts of each pass's ELBO, [K, B, T]. Both are zero at a step that is not scored."""

    log_likelihood: tf.Tensor
    kl: tf.Tensor


def draw_passes(
    model: Process,
    seed: tf.Tensor,
    length: tf.Tensor | int,
    posterior_rate: float | None,
    score_prior_from: int = -1,
) -> Passes:
    """The pass of L_SNP, then one of L_PD if `posterior_rate` is given. `seed` is [B, 2].

    From step `score_prior_from` on, unless it is negative, prior steps are scored too. That is the
    ELBO of a q which is the prior at those steps, and it is what teaches a transition quickly.
    """
    streams = [Stream.ELBO_NOISE]
    masks = [tf.ones([sizes(seed)[0], length], tf.bool)]
    if posterior_rate is not None:
        coin_keys = seeds.derive(seed, Stream.DROPOUT_COIN)
        masks.append(seeds.draw(tf.random.stateless_uniform, coin_keys, [length]) < posterior_rate)
        streams.append(Stream.DROPOUT_NOISE)
    keys = tf.concat([seeds.derive(seed, stream) for stream in streams], 0)
    noise = model.draw_noise(keys, length)
    if model.z_spans_episode:
        scorer_keys = seeds.derive(seed, Stream.SCORER)
        scorer = tf.argsort(seeds.draw(tf.random.stateless_uniform, scorer_keys, [length]))
    else:
        scorer = repeat_rows(tf.range(length)[None], sizes(seed)[0])
    late = (tf.range(length) >= score_prior_from) & (score_prior_from >= 0)
    score_prior = repeat_rows(late[None], sizes(noise)[0])
    return Passes(noise, tf.concat(masks, 0), repeat_rows(scorer, len(streams)), score_prior)


def draw_prior_pass(model: Process, seed: tf.Tensor, length: tf.Tensor | int) -> Passes:
    """One rollout of the prior, scored at every step. No target need be encoded for it."""
    return draw_passes(model, seed, length, None, score_prior_from=0)._replace(use_posterior=None)


def negative_elbo(
    model: Process, episode: Episode, passes: Passes, kl_weight: tf.Tensor | float = 1.0
) -> tuple[tf.Tensor, Terms]:
    """The sum over passes, episodes and scored steps of kl_weight KL - sum_i log p(y_i | x_i).

    All passes run as one batch, over encodings that are computed once.
    """
    batch, length = sizes(episode.target.count)
    rows = sizes(passes.noise)[0]
    count = rows // batch
    with hoisted(model):
        episode = model.stamped(episode)
        warming_up = passes.use_posterior is None
        evidence = None if warming_up else episode.target
        drives = model.observe(episode.context, episode.action, evidence)
        drives = Drives(*(None if d is None else repeat_rows(d, count) for d in drives))
        trajectory = model.unroll(drives, passes.noise, passes.use_posterior)
        targets = _scored_targets(episode, passes, count)
        # A fresh model that fits medians finds the background, and never the small things on it.
        total, by_target = log_likelihood(
            model.decoder,
            trajectory.h,
            trajectory.z,
            targets,
            bool(model.clock.weights),
            as_gaussian=warming_up,
        )
    by_step = tf.math.unsorted_segment_sum(by_target, targets.owner, rows * length)
    kl = trajectory.kl()
    terms = Terms(*(tf.reshape(term, [count, batch, length]) for term in (by_step, kl)))
    return kl_weight * tf.reduce_sum(kl) - total, terms


def outcome_errors(model: Process, episode: Episode, truth: Outcome, seed: tf.Tensor) -> Outcome:
    """The errors of the head for rewards and ends, as means over the steps that have any view.

    A step with context has the prior's z, as when the model is used, and any other the posterior's.
    The gradient reaches only the head, so rewards cannot make the predictions of y worse.
    """
    with forward_only(), hoisted(model):
        context, target, action = model.stamped(episode)
        noise = model.draw_noise(seeds.derive(seed, Stream.OUTCOME_NOISE), sizes(action)[1])
        h, z, *_ = model.unroll(model.observe(context, action, target), noise, context.count == 0)
    scenes = (merge_time(tf.stop_gradient(field)) for field in (h, z, model.times(action)))
    errors = model.outcomes.errors(model.outcomes.read(*scenes), Outcome(*map(merge_time, truth)))
    seen = tf.cast(merge_time(context.count + target.count) > 0, tf.float32)
    return Outcome(*(tf.reduce_sum(seen * e) / tf.maximum(tf.reduce_sum(seen), 1) for e in errors))


def _scored_targets(episode: Episode, passes: Passes, count: tf.Tensor | int) -> Points:
    """The targets of every pass's scored steps. The others are never decoded."""
    target = tf.nest.map_structure(lambda field: repeat_rows(field, count), episode.target)
    scoring = passes.score_prior
    if passes.use_posterior is not None:
        scoring |= passes.use_posterior
    scored = tf.gather(scoring, passes.scorer, batch_dims=1)
    points = target._replace(count=tf.where(scored, target.count, 0)).packed()
    step = points.owner % sizes(scored)[1]
    return points._replace(
        owner=points.owner - step + tf.gather(merge_time(passes.scorer), points.owner)
    )
