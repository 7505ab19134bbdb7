"""What a `Learner` minimises: the paper's negative ELBO, or any function of a model and a batch."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import tensorflow as tf

from data_pipelines.episodes.reader import Batch, RewardedBatch
from snp_tf import objective
from snp_tf.episode import Sets
from snp_tf.ops.shapes import sizes
from snp_tf.process import Process
from trainers.training import schedules
from trainers.training.schedules import Progress
from trainers.training.settings import TrainingSettings

Scheduled = Mapping[str, Any]


class Objective(Protocol):
    def schedule(self, settings: TrainingSettings, progress: Progress) -> Scheduled:
        """What varies between updates. A float is passed as a tensor; each string is traced."""

    def sums(
        self, model: Any, part: Any, settings: TrainingSettings, scheduled: Scheduled
    ) -> dict[str, tf.Tensor]:
        """Scalars that add up over the parts of a batch. The one called "loss" is minimised."""

    def metrics(self, totals: Mapping[str, float], scheduled: Scheduled) -> dict[str, float]:
        """What to report of an update, given its `sums` over the whole batch."""


class Loss:
    """Minimises `function(model, part)`, a float32 scalar, summed over the parts of a batch.

    The function may instead return scalars by name, of which the one called "loss" is minimised.
    """

    def __init__(self, function: Callable[[Any, Any], Any]) -> None:
        self._function = function

    def schedule(self, settings: TrainingSettings, progress: Progress) -> Scheduled:
        return {}

    def sums(
        self, model: Any, part: Any, settings: TrainingSettings, scheduled: Scheduled
    ) -> dict[str, tf.Tensor]:
        result = self._function(model, part)
        return result if isinstance(result, dict) else {"loss": result}

    def metrics(self, totals: Mapping[str, float], scheduled: Scheduled) -> dict[str, float]:
        return dict(totals)


def usual_objective(model: Process) -> Objective:
    of_y = OwnLoss() if hasattr(model, "own_loss") else NegativeElbo()
    return WithOutcomes(of_y) if model.outcomes else of_y


class WithOutcomes:
    """Adds the errors of the predicted rewards and ends to another objective.

    It is never compiled, since the number of real points in its filter varies.
    """

    def __init__(self, other: Objective) -> None:
        self._other, self.schedule = other, other.schedule

    def sums(
        self, model: Process, part: RewardedBatch, settings: TrainingSettings, scheduled: Scheduled
    ) -> dict[str, tf.Tensor]:
        sums = self._other.sums(model, part, settings, scheduled)
        errors = objective.outcome_errors(model, part.episode, part.outcome, part.seed)
        reward, end = (part.seed.shape[0] / settings.batch_size * error for error in errors)
        return sums | {
            "loss": sums["loss"] + reward + end,
            "reward_error": reward,
            "end_error": end,
        }

    def metrics(self, totals: Mapping[str, float], scheduled: Scheduled) -> dict[str, float]:
        errors = {name: totals[name] for name in ("reward_error", "end_error")}
        return self._other.metrics(totals, scheduled) | errors


class OwnLoss:
    """`model.own_loss(episode, seed, warming_up)`: a "loss" and its terms, as means over a batch.

    With `settings.elbo`, it serves only for the warm-up.
    """

    def schedule(self, settings: TrainingSettings, progress: Progress) -> Scheduled:
        if schedules.phase(settings, progress) == "prior":
            return {"phase": "warm_up"}
        return NegativeElbo().schedule(settings, progress) if settings.elbo else {"phase": "own"}

    def sums(
        self, model: Any, part: Batch, settings: TrainingSettings, scheduled: Scheduled
    ) -> dict[str, tf.Tensor]:
        if "kl_weight" in scheduled:
            return NegativeElbo().sums(model, part, settings, scheduled)
        terms = model.own_loss(part.episode, part.seed, warming_up=scheduled["phase"] == "warm_up")
        share = part.seed.shape[0] / settings.batch_size
        return {name: share * term for name, term in terms.items()}

    def metrics(self, totals: Mapping[str, float], scheduled: Scheduled) -> dict[str, float]:
        if "kl_weight" in scheduled:
            return NegativeElbo().metrics(totals, scheduled)
        return dict(totals)

    @staticmethod
    def worth_compiling(settings: TrainingSettings) -> bool:
        """XLA takes a minute or two to compile such a loss, and then halves the time of a step."""
        is_long = settings.steps >= 1500 and not 0 < settings.minutes < 3
        return is_long and not settings.elbo


class NegativeElbo:
    """-(L_SNP + alpha L_PD) per episode. During a warm-up, the loss of a prior rollout instead."""

    def schedule(self, settings: TrainingSettings, progress: Progress) -> Scheduled:
        return {
            "phase": schedules.phase(settings, progress),
            "kl_weight": float(schedules.kl_weight(settings, progress)),
        }

    def sums(
        self, model: Process, part: Batch, settings: TrainingSettings, scheduled: Scheduled
    ) -> dict[str, tf.Tensor]:
        episode, length = part.episode, sizes(part.episode.action)[1]
        if scheduled["phase"] == "prior":
            # A step's second target would teach less than a further episode.
            x, y, count = episode.target
            episode = episode._replace(target=Sets(x[:, :, :1], y[:, :, :1], tf.minimum(count, 1)))
            passes = objective.draw_prior_pass(model, part.seed, length)
        else:
            rate = settings.posterior_rate if scheduled["phase"] == "both" else None
            passes = objective.draw_passes(
                model, part.seed, length, rate, settings.score_prior_from
            )
        total, terms = objective.negative_elbo(model, episode, passes, scheduled["kl_weight"])
        return {
            "loss": total / settings.batch_size,
            "nll": -tf.reduce_sum(terms.log_likelihood[0]),
            "kl": tf.reduce_sum(terms.kl[0]) / settings.batch_size,
            "targets": tf.cast(tf.reduce_sum(episode.target.count), tf.float32),
        }

    def metrics(self, totals: Mapping[str, float], scheduled: Scheduled) -> dict[str, float]:
        return {
            "loss": totals["loss"],
            "reconstruction": totals["nll"] / max(totals["targets"], 1),
            "kl": totals["kl"],
            "alpha": int(scheduled["phase"] == "both"),
            "kl_weight": scheduled["kl_weight"],
        }
