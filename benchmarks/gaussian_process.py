"""Scores a run on its gp task beside an exact Gaussian process, and times an update of each.

python -m benchmarks.gaussian_process --run=gp_a

The GP has a squared-exponential kernel over (x, t). Its amplitude, two lengths and noise are
fitted to the very score that is reported, on other episodes.
"""

import dataclasses
import tempfile
import timeit
from pathlib import Path
from typing import Any

import numpy as np

from snp_cli.command import Command, import_tensorflow_quietly
from snp_tf.support import pretrained
from snp_tf.support.settings import Settings, setting

import_tensorflow_quietly()

import tensorflow as tf
import tensorflow_probability as tfp

import snp_tf
from data_pipelines.episodes import reader
from data_pipelines.episodes.generation import GeneratedSet
from data_pipelines.episodes.regimes import SplitSettings
from data_pipelines.worlds import WorldSettings
from snp_tf.episode import Sets
from snp_tf.inference.local import LocalPredictor
from snp_tf.saving.runs import Run

_FITTED_ON, _POINTS_A_STEP = 128, 25
_ARGUMENTS = [tf.TensorSpec(shape, tf.float64) for shape in ([4], [None, 3], [None, 3])]


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    run: str = setting("", "A run folder, or the name of a pretrained model.")
    episodes: int = setting(512, "Fresh episodes to score.")
    seed: int = setting(1, "Their seed. The GP is fitted on the next one's.")


def kernel(logs: tf.Tensor, rows: tf.Tensor, others: tf.Tensor) -> tf.Tensor:
    """Rows are (t, x, y), and `logs` are those of the lengths in t and x, amplitude and noise."""
    squares = sum(((rows[:, None, i] - others[:, i]) / tf.exp(logs[i])) ** 2 for i in (0, 1))
    return tf.exp(2 * logs[2] - squares / 2)


def factor(logs: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    noise = tf.exp(2 * logs[3]) * tf.eye(tf.shape(rows)[0], dtype=tf.float64)
    return tf.linalg.cholesky(kernel(logs, rows, rows) + noise)


@tf.function(input_signature=_ARGUMENTS, autograph=False)
def gp_scores(logs: tf.Tensor, context: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
    """The context is in order of time, so the leading rows of one factor serve every step."""
    sides = tf.concat([kernel(logs, context, target), context[:, 2:]], 1)
    solved = tf.linalg.triangular_solve(factor(logs, context), sides)
    known = solved[:, :-1] * tf.cast(context[:, :1] <= target[:, 0], tf.float64)
    variance = tf.reduce_sum(tf.exp(2 * logs[2:])) - tf.reduce_sum(known**2, 0)
    return scores(target, tf.linalg.matvec(known, solved[:, -1], True), tf.sqrt(variance))


def scores(target: tf.Tensor, mean: tf.Tensor, stddev: tf.Tensor) -> tf.Tensor:
    """The NLL and the coverage of the 90% interval, with every step counting the same."""
    nll = -tfp.distributions.Normal(mean, stddev).log_prob(target[:, 2])
    covered = tf.cast(abs(target[:, 2] - mean) < 1.6449 * stddev, tf.float64)
    step = tf.cast(target[:, 0], tf.int32)
    return tf.reduce_mean(tf.math.segment_mean(tf.stack([nll, covered], 1), step), 0)


def fit(episodes: list) -> tf.Tensor:
    rows = [[as_rows(sets) for sets in episode[:2]] for episode in episodes]

    @tf.function(input_signature=_ARGUMENTS, autograph=False)
    def with_slope(logs: tf.Tensor, context: tf.Tensor, target: tf.Tensor) -> tuple:
        return tfp.math.value_and_gradient(lambda at: gp_scores(at, context, target)[0], logs)

    def loss(logs: tf.Tensor) -> list[tf.Tensor]:
        terms = zip(*(with_slope(logs, *pair) for pair in rows), strict=True)
        return [tf.reduce_mean(term, 0) for term in terms]

    start = tf.math.log(tf.constant([17, 0.6, 1.5, 0.03], tf.float64))
    return tfp.optimizer.lbfgs_minimize(loss, start, tolerance=0.01, max_iterations=15).position


def as_rows(sets: Sets) -> tf.Tensor:
    x, y, step = (tf.cast(field, tf.float64) for field in sets.packed())
    return tf.concat([step[:, None], x, y], 1)


def milliseconds(model: LocalPredictor, logs: tf.Tensor, history: int) -> list[float]:
    """To take one step's points and predict at 100. The GP only extends its factor."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-4, 4, (history + 1, _POINTS_A_STEP))
    t = np.arange(history + 1.0)[:, None] + 0 * x
    rows, stream = np.stack([t, x, np.sin(x + t / 20)], -1), model.session(0)
    for points in rows[:-1]:
        stream.step(points[:, 1], points[:, 2])
    old, new = tf.constant(rows[:-1].reshape(-1, 3)), tf.constant(rows[-1])
    queries = np.stack([np.full(100, history), np.linspace(-4, 4, 100), np.zeros(100)], 1)
    root = factor(logs, old)
    whitened = tf.linalg.triangular_solve(root, old[:, 2:])

    @tf.function(autograph=False)
    def extend(root: tf.Tensor, new: tf.Tensor) -> tf.Tensor:
        both = tf.concat([new, queries], 0)
        solved = tf.linalg.triangular_solve(root, kernel(logs, old, both))
        mean = tf.matmul(solved, whitened, transpose_a=True)
        left = kernel(logs, both, both) - tf.matmul(solved, solved, transpose_a=True)
        n, noise = _POINTS_A_STEP, tf.exp(2 * logs[3]) * np.eye(_POINTS_A_STEP)
        gain = tf.transpose(tf.linalg.solve(left[:n, :n] + noise, left[:n, n:]))
        variance = tf.linalg.diag_part(left[n:, n:] - gain @ left[:n, n:])
        return mean[n:] + gain @ (new[:, 2:] - mean[:n]), variance

    def ours() -> None:
        state = model.step(stream.state, [rows[-1, :, 1]], [rows[-1, :, 2]])
        model.render(state, [queries[:, 1]])

    updates = ours, lambda: extend(root, new)[0].numpy()
    return [1e3 * float(np.median(timeit.repeat(f, number=1, repeat=15))) for f in updates]


def compare(given: dict[str, Any]) -> None:
    options = Options.pick(given)
    model = snp_tf.load(options.run)
    run = Run(pretrained.folder_of(options.run) if options.run in pretrained.NAMES else options.run)
    training = run.read_settings()[1]

    def fresh(count: int, seed: int) -> list:
        world = training["trained_on"]["source"] | {"episodes": 2 * count, "held_out": count}
        with tempfile.TemporaryDirectory() as scratch:
            data = GeneratedSet(Path(scratch), WorldSettings.pick(world | {"seed": seed}))
            batches = reader.held_out_batches(data, SplitSettings(training["regime"]), 1, seed)
            return [batch.episode for batch in batches]

    logs, results = fit(fresh(_FITTED_ON, options.seed + 1)), []
    print("GP's lengths in t and x, amplitude and noise:", np.exp(logs).round(3))
    for context, target, _ in fresh(options.episodes, options.seed):
        mean, stddev, _ = model.rollout(
            context.x, context.y, target.x, context_count=context.count, seed=0
        )
        real, rows = tf.sequence_mask(target.count, target.x.shape[2]).numpy(), as_rows(target)
        moments = (tf.cast(np.asarray(moment)[real][:, 0], tf.float64) for moment in (mean, stddev))
        results.append([scores(rows, *moments), gp_scores(logs, as_rows(context), rows)])
    ours, theirs = np.swapaxes(results, 0, 1)
    for name, table in {options.run: ours, "GP": theirs, "difference": ours - theirs}.items():
        (nll, coverage), error = table.mean(0), table[:, 0].std() / len(table) ** 0.5
        print(f"{name}: nll {nll:.3f} +- {error:.3f}, coverage_90 {coverage:.3f}")
    for history in (20, 200):
        fast, slow = milliseconds(model, logs, history)
        print(f"Update after {history} steps: {options.run} {fast:.2f} ms, GP {slow:.2f} ms")


main = Command(__doc__, [Options], compare, ["run"])

if __name__ == "__main__":
    main()
