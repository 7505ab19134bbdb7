"""Monte Carlo scores of a model on a batch. Samples run in turn, so memory is flat in K."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from snp_tf.episode import Episode, Sets
from snp_tf.inference.metrics import Tally, Targets
from snp_tf.ops.decoding import predict
from snp_tf.ops.gradients import forward_only
from snp_tf.ops.hoisting import hoisted
from snp_tf.ops.loops import scan
from snp_tf.ops.shapes import sizes
from snp_tf.process import Drives, Process, State
from snp_tf.support import seeds
from snp_tf.support.seeds import Stream

Sample = dict[str, np.ndarray]


class Scores(NamedTuple):
    """Tallies by name, and the means at the packed targets of one prior rollout and of all K."""

    tallies: dict[str, Tally]
    one_rollout: np.ndarray
    mean_of_rollouts: np.ndarray


class Observed(NamedTuple):
    """A batch, encoded. `no_context` are the drives of the same episodes with empty contexts."""

    drives: Drives
    no_context: Drives
    target: Sets
    seed: tf.Tensor


class Scorer:
    """Scores batches from `samples` rollouts of the prior, and as many of the posterior."""

    def __init__(self, model: Process, samples: int) -> None:
        self.model, self.samples = model, samples
        # The decoder has a graph of its own, so that it is traced once for all kinds of path.
        bodies = self._trace_observe, self._trace_path, self._trace_withheld, self._trace_predict
        self._observe, self._path, self._withheld, self._predict = (
            tf.function(body, autograph=False) for body in bodies
        )

    def __call__(self, episode: Episode, seed: tf.Tensor) -> Scores:
        targets = Targets(episode.target)
        with forward_only():
            observed = self._observe(episode, seed)
            prior, posterior = self._rollouts(observed)
            tallies, first, mean = predictive_scores(prior, targets)
            tallies |= sequence_scores(posterior, targets)
            withheld = self._predict(*self._withheld(observed), observed.target)["mean"].numpy()
        given = episode.context.count.numpy() > 0
        without, with_context = (given * targets.mse(y).amount for y in (withheld, first))
        return Scores(
            tallies | {"context_gain": Tally(without - with_context, without)}, first, mean
        )

    def _rollouts(self, observed: Observed) -> tuple[Iterator[Sample], Iterator[Sample]]:
        """Of the prior and of the posterior. Without a z all are alike, and the CRPS pairs two."""
        prior = self._draw(observed, from_posterior=False)
        if not self.model.is_exact:
            return prior, self._draw(observed, from_posterior=True)
        only, zero = next(prior), np.zeros(observed.target.count.shape)
        return iter([only, only]), iter([only | {"kl": zero, "log_ratio": zero}])

    def _draw(self, observed: Observed, from_posterior: bool) -> Iterator[Sample]:
        for k in range(self.samples):
            h, z, terms = self._path(observed, tf.constant(k), from_posterior)
            sample = self._predict(h, z, observed.target)
            if from_posterior:
                sample = terms | {"log_prob": sample["log_prob"]}
            yield {name: values.numpy() for name, values in sample.items()}

    def _trace_observe(self, episode: Episode, seed: tf.Tensor) -> Observed:
        with hoisted(self.model):
            context, target, action = self.model.stamped(episode)
            no_context = self.model.observe(context._replace(count=0 * context.count), action)
            return Observed(self.model.observe(context, action, target), no_context, target, seed)

    def _trace_path(self, observed: Observed, k: tf.Tensor, from_posterior: bool) -> tuple:
        """h, z, and the terms by which a path of the posterior departs from the prior."""
        drives = observed.drives if from_posterior else observed.drives._replace(posterior=None)
        use_posterior = tf.ones_like(observed.target.count, tf.bool) if from_posterior else None
        with hoisted(self.model):
            path = self.model.unroll(
                drives, _noise(self.model, observed.seed, k, observed.target), use_posterior
            )
        terms = {"kl": path.kl(), "log_ratio": path.log_ratio()} if from_posterior else {}
        return path.h, path.z, terms

    def _trace_predict(self, h: tf.Tensor, z: tf.Tensor, target: Sets) -> dict[str, tf.Tensor]:
        x, y, owner = target.packed()
        with hoisted(self.model.decoder):
            return predict(self.model.decoder, h, z, x, owner, y)

    def _trace_withheld(self, observed: Observed) -> list[tf.Tensor]:
        """The h and z of the first prior rollout at each step, if denied that step's context."""
        model = self.model

        def advance(state: State, now: tuple) -> tuple:
            drives, no_context, noise = now
            # Both as one batch, which halves the graph.
            both = tf.nest.map_structure(
                _stacked, (state, drives, noise), (state, no_context, noise)
            )
            stepped, h, draw = model.step(*both)
            given = tf.nest.map_structure(lambda rows: tf.split(rows, 2)[0], stepped)
            return given, [tf.split(rows, 2)[1] for rows in (h, draw.z)]

        noise = _noise(model, observed.seed, 0, observed.target)
        inputs = observed.drives._replace(posterior=None), observed.no_context, noise
        with hoisted(model):
            return scan(advance, model.initial_state(observed.seed.shape[0]), inputs, 2)[1]


def log_predictive_density(
    model: Process, episode: Episode, seed: tf.Tensor, samples: tf.Tensor
) -> tf.Tensor:
    """log mean_k p(y | x, z^k) at each target, [B, T, M], over the prior rollouts of `Scorer`.

    Unused slots are 0. A model that integrates z out needs one rollout only.
    """
    context, target, action = model.stamped(episode)
    drives, (x, y, owner) = model.observe(context, action), target.packed()

    def add_rollout(k: tf.Tensor, log_total: tf.Tensor) -> tuple:
        path = model.unroll(drives, _noise(model, seed, k, target))
        log_prob = predict(model.decoder, path.h, path.z, x, owner, y)["log_prob"]
        return k + 1, tf.reduce_logsumexp([log_total, log_prob], 0)

    count = 1 if model.is_exact else samples
    start = 0, tf.fill(tf.shape(owner), -math.inf)
    _, log_total = tf.while_loop(lambda k, _: k < count, add_rollout, start, parallel_iterations=1)
    real = tf.sequence_mask(target.count, sizes(target.x)[2])
    log_mean = log_total - tf.math.log(tf.cast(count, tf.float32))
    return tf.scatter_nd(tf.where(real), log_mean, tf.shape(real, tf.int64))


def _stacked(first: tf.Tensor | None, second: tf.Tensor | None) -> tf.Tensor | None:
    return None if first is None else tf.concat([first, second], 0)


def _noise(model: Process, seed: tf.Tensor, k: tf.Tensor | int, target: Sets) -> tf.Tensor:
    """That of sample k, for episodes as long as `target`."""
    return model.draw_noise(seeds.derive(seed, Stream.SAMPLES - k), sizes(target.x)[1])


def predictive_scores(samples: Iterator[Sample], targets: Targets) -> Scores:
    """Scores of the mixture of K prior rollouts. nll = -log mean_k p(y | x, z^k), for each target.

    For vectors, CRPS = E|Y - y| - E|Y - Y'| / 2, with Y and Y' from two different rollouts, and
    the 90% interval covers y if the mixture's CDF there is between 0.05 and 0.95.

    For pictures, spread = E|Y - Y'|^2 / E|Y - y|^2. Each rollout is paired with the one before it,
    and the first with the last.
    """
    sums: dict[str, np.ndarray] = {}
    first, count = next(samples), 0
    log_total, previous = np.full(len(targets.y), -np.inf), None
    for sample in itertools.chain([first], samples):
        log_total, count = np.logaddexp(log_total, sample["log_prob"]), count + 1
        terms = {"mean": sample["mean"]} | _vector_terms(sample, previous, targets.y)
        if targets.are_pictures:
            terms["error"] = targets.mse(sample["mean"]).amount
            terms["apart"] = targets.distance(sample["mean"], (previous or first)["mean"]).amount
        sums |= {name: sums.get(name, 0.0) + term for name, term in terms.items()}
        previous = sample
    tallies = {"nll": targets.average(math.log(count) - log_total)}
    if targets.are_pictures:
        apart = sums["apart"] + targets.distance(sample["mean"], first["mean"]).amount
        tallies["spread"] = Tally(apart / count, sums["error"] / count)
    if "cdf" in sums:
        tallies["crps"] = targets.average(sums["miss"] / count - sums["spread"] / (count - 1) / 2)
        tallies["coverage_90"] = targets.average(abs(sums["cdf"] / count - 0.5) <= 0.45)
    return Scores(tallies, first["mean"], sums["mean"] / count)


def sequence_scores(samples: Iterator[Sample], targets: Targets) -> dict[str, Tally]:
    """Scores from K posterior rollouts, in nats per target. With the importance weights

    w_t^k = prod_{s <= t} p(y_s | z_s^k) p(z_s^k | z_{<s}^k) / q(z_s^k | z_{<s}^k),

    log mean_k w_t^k estimates log p(y_{<=t}), and step t's sequence_nll is its fall from t - 1.
    """
    log_total, count = np.full(targets.count.shape, -np.inf), 0
    reconstruction, kl = np.zeros((2, *targets.count.shape))
    for sample in samples:
        log_likelihood = targets.total(sample["log_prob"])
        log_total = np.logaddexp(log_total, np.cumsum(log_likelihood + sample["log_ratio"], 1))
        reconstruction, kl, count = reconstruction - log_likelihood, kl + sample["kl"], count + 1
    amounts = {
        "sequence_nll": -np.diff(log_total - math.log(count), prepend=0.0),
        "elbo": -(reconstruction + kl) / count,
        "reconstruction": reconstruction / count,
        "kl": kl / count,
    }
    return {name: Tally(amount, targets.count) for name, amount in amounts.items()}


def _vector_terms(sample: Sample, previous: Sample | None, y: np.ndarray) -> Sample:
    if "stddev" not in sample:
        return {}
    mean, stddev = sample["mean"], sample["stddev"]
    terms = {"cdf": _normal_cdf((y - mean) / stddev), "miss": _folded(mean - y, stddev)}
    if previous:
        terms["spread"] = _folded(mean - previous["mean"], np.hypot(stddev, previous["stddev"]))
    return terms


def _folded(mean: np.ndarray, stddev: np.ndarray) -> np.ndarray:
    """E|X| for a normal X."""
    ratio = mean / stddev
    density = np.exp(-0.5 * ratio**2) / math.sqrt(2 * math.pi)
    return 2 * stddev * density + mean * (2 * _normal_cdf(ratio) - 1)


def _normal_cdf(values: np.ndarray) -> np.ndarray:
    return 0.5 * tf.math.erfc(-values / math.sqrt(2)).numpy()
