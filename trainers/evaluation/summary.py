"""The content of metrics.json: every metric by time step and averaged, with its standard error."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from snp_tf.inference.metrics import Tally
from snp_tf.support.formats import Format
from trainers.evaluation.exam import Exam
from trainers.evaluation.hidden_face import MEANINGS
from trainers.evaluation.measuring import Measurements, Tallies
from trainers.evaluation.settings import EvaluationSettings
from trainers.evaluation.subjects import Subject

FORMAT = Format("snp-tf evaluation", version=1)


class Metric(NamedTuple):
    """`convert` takes a tally's mean and standard error to the metric's."""

    unit: str
    meaning: str
    convert: Callable[[float, float], tuple[float, float]] = lambda mean, error: (mean, error)


def _decibels(mse: float, error: float) -> tuple[float, float]:
    return (-10 * math.log10(mse), 10 / math.log(10) * error / mse) if mse else (math.inf, 0.0)


def _root(mse: float, error: float) -> tuple[float, float]:
    return (mse**0.5, error / (2 * mse**0.5)) if mse else (0.0, 0.0)


# In the prediction regime: with context, just after it, and long after it.
WINDOWS = {"t=2-4": slice(2, 5), "t=5-9": slice(5, 10), "t=25-29": slice(25, 30)}

_NATS, _SQUARED = "nats per target", "squared units of y"
METRICS = {
    "nll": Metric(_NATS, "of a target given the contexts so far, from K prior rollouts"),
    "sequence_nll": Metric(_NATS, "of a step's targets given earlier ones too, importance-sampled"),
    "elbo": Metric(_NATS, "a lower bound on minus sequence_nll"),
    "reconstruction": Metric(_NATS, "the ELBO's negative log-likelihood"),
    "kl": Metric(_NATS, "the ELBO's KL"),
    "mse": Metric(_SQUARED, "of one prior rollout, with pixels in [0, 1]"),
    "psnr": Metric("dB", "of that mse", _decibels),
    "recall_mse": Metric(_SQUARED, "mse over the true foreground pixels alone"),
    "solid_area": Metric("ratio", "one rollout's area of pure palette colour, over the truth's"),
    "relative_mse": Metric("ratio", "mse over that of the training set's mean"),
    "relative_mse_of_mean": Metric("ratio", "the same for the mean of K rollouts"),
    "context_gain": Metric("fraction", "the share of a step's mse that its own context removes"),
    "rmse": Metric("units of y", "of the mean of K rollouts", _root),
    "crps": Metric("units of y", "continuous ranked probability score"),
    "coverage_90": Metric("fraction", "targets inside the central 90% interval"),
}


def summarise(
    measured: Measurements, subjects: list[Subject], exam: Exam, settings: EvaluationSettings
) -> dict[str, Any]:
    """The baselines' steps are divided at the first run's training length."""
    runs = {
        subject.name: {
            "model": subject.config.model,
            "step": subject.step,
            "training_length": subject.length,
            "metrics": _metrics(measured.runs[subject.name], subject.length),
        }
        for subject in subjects
    }
    for name, tallies in measured.hidden_face.items():
        runs[name]["hidden_face"] = {
            share: _estimate(Metric("fraction", MEANINGS[share]), tally, slice(None))
            for share, tally in tallies.items()
        }
    baselines = {
        name: {"metrics": _metrics(tallies, subjects[0].length)}
        for name, tallies in measured.baselines.items()
    }
    conditions = {
        "source": exam.data.manifest.source,
        "episodes": exam.episodes,
        "length": exam.data.manifest.length,
        "regime": exam.split.regime,
        "targets": exam.split.targets,
        "samples": settings.samples,
        "seed": settings.seed,
    }
    return {"conditions": conditions, "runs": runs, "baselines": baselines}


def _metrics(tallies: Tallies, training_length: int) -> dict[str, Any]:
    spans = {
        "all": slice(None),
        "inside": slice(training_length),
        "beyond": slice(training_length, None),
        **WINDOWS,
    }

    def describe(metric: Metric, tally: Tally) -> dict[str, Any]:
        steps = [_estimate(metric, tally, slice(t, t + 1)) for t in range(tally.amount.shape[1])]
        return {
            "unit": metric.unit,
            **{name: _estimate(metric, tally, span) for name, span in spans.items()},
            "by_step": {key: [step[key] for step in steps] for key in steps[0]},
        }

    return {name: describe(METRICS[name], tallies[name]) for name in METRICS if name in tallies}


def _estimate(metric: Metric, tally: Tally, steps: slice) -> dict[str, float | None]:
    """JSON has no NaN or infinity, so what cannot be estimated is null."""
    mean, error = (
        value if math.isfinite(value) else None for value in metric.convert(*tally.estimate(steps))
    )
    return {"mean": mean, "stderr": error}
