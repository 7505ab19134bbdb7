"""The content of metrics.json: every metric by time step and averaged, with its standard error."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from snp_tf.inference.metrics import Tally
from trainers.evaluation.baselines import MEANINGS
from trainers.evaluation.held_out import HeldOut
from trainers.evaluation.measuring import Measurements, Tallies
from trainers.evaluation.runs import TrainedRun
from trainers.evaluation.settings import EvaluationSettings


class Metric(NamedTuple):
    """`convert` takes a tally's mean and standard error to the metric's."""

    unit: str
    meaning: str
    convert: Callable[[float, float], tuple[float, float]] = lambda mean, error: (mean, error)


def _decibels(mse: float, error: float) -> tuple[float, float]:
    return (-10 * math.log10(mse), 10 / math.log(10) * error / mse) if mse else (math.inf, 0.0)


def _root(mse: float, error: float) -> tuple[float, float]:
    return (mse**0.5, error / (2 * mse**0.5)) if mse else (0.0, 0.0)


# In the prediction regime, the first has context and the others are ever longer after it.
WINDOWS = {
    f"t={first}-{last}": slice(first, last + 1)
    for first, last in [(2, 4), (5, 9), (10, 14), (10, 19), (25, 29)]
}

_NATS, _SQUARED = "nats per target", "squared units of y"
METRICS = {
    "nll": Metric(_NATS, "the negative log-likelihood of a target, given the contexts so far"),
    "sequence_nll": Metric(
        _NATS, "the same, given the earlier targets too, by importance sampling"
    ),
    "elbo": Metric(_NATS, "the evidence lower bound, which bounds minus sequence_nll from below"),
    "reconstruction": Metric(_NATS, "the ELBO's negative log-likelihood term"),
    "kl": Metric(_NATS, "the ELBO's KL divergence of the posterior from the prior"),
    "mse": Metric(_SQUARED, "the mean squared error of one prior rollout; pixels are in [0, 1]"),
    "psnr": Metric("dB", "the peak signal-to-noise ratio of that mse", _decibels),
    "recall_mse": Metric(_SQUARED, "the mse on the pixels of the true objects alone"),
    "solid_area": Metric(
        "ratio", "one rollout's area of palette colours, divided by the true area"
    ),
    "relative_mse": Metric("ratio", "the mse, divided by that of the training set's mean"),
    "relative_mse_of_mean": Metric("ratio", "the same for the mean of K rollouts"),
    "mean_error": Metric(
        "ratio to {empty_scene}",
        "the mse of the mean of infinitely many rollouts, estimated without bias, divided by that "
        "of the scene without its moving things, or of the stand-in that the unit names",
    ),
    "relative_mean_error": Metric("ratio", "that mse, divided by that of the training set's mean"),
    "spread": Metric(
        "ratio",
        "the squared distance between two rollouts, divided by that between a rollout and the "
        "truth: 1 if they vary as much as they err, and 0 if they are alike",
    ),
    "context_gain": Metric("fraction", "the share of a step's mse that its own context removes"),
    "rmse": Metric("units of y", "the root mean squared error of the mean of K rollouts", _root),
    "crps": Metric("units of y", "the continuous ranked probability score"),
    "coverage_90": Metric("fraction", "the share of targets inside the central 90% interval"),
}


def summarise(
    measured: Measurements, runs: list[TrainedRun], held_out: HeldOut, settings: EvaluationSettings
) -> dict[str, Any]:
    """The baselines' steps are divided at the first run's training length."""
    entries = {
        run.name: {
            "model": run.config.model,
            "step": run.stored.step,
            "training_length": run.length,
            "metrics": _metrics(measured.runs[run.name], run.length, measured.empty_scene),
        }
        for run in runs
    }
    for name, experiments in measured.experiments.items():
        for experiment, tallies in experiments.items():
            entries[name][experiment] = {
                figure: _estimate(*tally.estimate(slice(None))) for figure, tally in tallies.items()
            }
    baselines = {
        name: {"metrics": _metrics(tallies, runs[0].length, measured.empty_scene)}
        for name, tallies in measured.baselines.items()
    }
    conditions = {
        "source": held_out.data.manifest.source,
        "episodes": held_out.episodes,
        "length": held_out.data.manifest.length,
        "regime": held_out.split.regime,
        "targets": held_out.split.targets,
        "samples": settings.samples,
        "seed": settings.seed,
    }
    return {"conditions": conditions, "runs": entries, "baselines": baselines}


def _metrics(tallies: Tallies, training_length: int, empty_scene: str) -> dict[str, Any]:
    spans = {
        "all": slice(None),
        "inside": slice(training_length),
        "beyond": slice(training_length, None),
        **WINDOWS,
    }

    def describe(metric: Metric, tally: Tally) -> dict[str, Any]:
        def over(steps: slice) -> dict[str, float | None]:
            return _estimate(*metric.convert(*tally.estimate(steps)))

        steps = [over(slice(t, t + 1)) for t in range(tally.amount.shape[1])]
        return {
            "unit": metric.unit.format(empty_scene=MEANINGS[empty_scene]),
            **{name: over(span) for name, span in spans.items()},
            "by_step": {key: [step[key] for step in steps] for key in steps[0]},
        }

    return {name: describe(METRICS[name], tallies[name]) for name in METRICS if name in tallies}


def _estimate(mean: float, error: float) -> dict[str, float | None]:
    """JSON has no NaN or infinity, so what cannot be estimated is null."""
    values = {"mean": mean, "stderr": error}
    return {name: value if math.isfinite(value) else None for name, value in values.items()}
