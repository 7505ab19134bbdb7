"""One update of a model, over all replicas and accumulated parts."""

import dataclasses
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import tensorflow as tf

from data_pipelines.episodes.reader import Batch
from snp_tf import objective
from snp_tf.episode import Sets
from snp_tf.ops.precision import mixed_precision
from snp_tf.process import Process
from snp_tf.saving.runs import Run
from snp_tf.saving.weights import named_weights
from snp_tf.support.errors import UserError
from trainers.training import schedules
from trainers.training.optimizers import OPTIMIZERS
from trainers.training.schedules import Progress
from trainers.training.settings import TrainingSettings

_MOST_SKIPS_IN_A_ROW = 10


class Learner:
    """A model, its optimizer and its progress: all that a checkpoint holds."""

    def __init__(
        self,
        build_model: Callable[[], Process],
        settings: TrainingSettings,
        strategy: tf.distribute.Strategy,
    ) -> None:
        self.settings, self.strategy, self.progress = settings, strategy, Progress()
        self.part_size = settings.part_size(strategy.num_replicas_in_sync)
        keras.utils.set_random_seed(settings.seed)
        with strategy.scope():
            self.model = build_model()
            named = named_weights(self.model).items()
            self._weights = {name: weight.value for name, weight in named if weight.trainable}
            self._optimizer = OPTIMIZERS[settings.optimizer](self._weights)
        self._stored_progress, self._skips_in_a_row = tf.Variable(""), 0
        self.update_whole = self._on_replicas(
            lambda rate, *part: self._clip_and_apply(rate, self._sum_part(*part))
        )
        self.sum_part = self._on_replicas(self._sum_part)
        self._add = self._on_replicas(lambda *sums: tf.nest.map_structure(tf.add, *sums))
        self._apply = self._on_replicas(self._clip_and_apply)

    def update(self, parts: Sequence[Batch]) -> dict[str, float] | None:
        """Makes one update from this worker's parts of a batch, and returns its figures.

        If the loss or the gradient is not finite, the batch is skipped and the result is None.
        """
        settings, progress = self.settings, self.progress
        goal = schedules.objective(settings, progress)
        rate = schedules.learning_rate(settings, progress)
        kl_weight = schedules.kl_weight(settings, progress.step)
        results = self._run(
            iter(parts), tf.constant(rate, "float32"), tf.constant(kl_weight, "float32"), goal
        )
        results = self.strategy.experimental_local_results(results)[0]
        figures = {name: float(value) for name, value in results.items()}
        progress.episodes += settings.batch_size
        if not figures.pop("applied"):
            self._count_skip()
            return None
        progress.step, self._skips_in_a_row = progress.step + 1, 0
        progress.watch_plateau(settings, figures["reconstruction"])
        return figures | {
            "alpha": int(goal == "both"),
            "learning_rate": rate,
            "kl_weight": kl_weight,
        }

    def save(self, run: Run) -> None:
        self._stored_progress.assign(json.dumps(dataclasses.asdict(self.progress)))
        run.save(self.progress.step, self.model, self._state(), self.settings.keep)

    def restore(self, run: Run) -> bool:
        """Carries on from the newest checkpoint. Returns false if there is none."""
        if found := run.restore(self.model, self._state()):
            self.progress = Progress(**json.loads(self._stored_progress.numpy()))
        return found

    def _count_skip(self) -> None:
        self.progress.skipped += 1
        self._skips_in_a_row += 1
        if self._skips_in_a_row >= _MOST_SKIPS_IN_A_ROW:
            raise UserError(
                f"The loss or its gradient was not finite in {self._skips_in_a_row} batches in a "
                f"row, after step {self.progress.step}. None reached the weights. Check the data, "
                "or lower --learning_rate and resume or --start_from=RUN/best."
            )

    def _run(self, parts: Iterator[Batch], rate: tf.Tensor, kl_weight: tf.Tensor, goal: str) -> Any:
        def deal() -> Any:
            return self.strategy.experimental_distribute_values_from_function(lambda _: next(parts))

        if self.settings.accumulate == 1:
            # One call, since passing gradients through Python shows in a small model's step.
            return self.update_whole(rate, deal(), kl_weight, goal)
        total = self.sum_part(deal(), kl_weight, goal)
        for _ in range(self.settings.accumulate - 1):
            total = self._add(total, self.sum_part(deal(), kl_weight, goal))
        return self._apply(rate, total)

    def _on_replicas(self, function: Callable) -> Callable:
        return tf.function(lambda *args: self.strategy.run(function, args), autograph=False)

    def _sum_part(self, part: Batch, kl_weight: tf.Tensor, goal: str) -> tuple[dict, dict]:
        """This part's share of the gradient and figures, for a `schedules.objective`."""
        episode, settings, length = part.episode, self.settings, part.episode.action.shape[1]
        if goal == "prior":
            # A step's second target would teach less than a further episode.
            x, y, count = episode.target
            episode = episode._replace(target=Sets(x[:, :, :1], y[:, :, :1], tf.minimum(count, 1)))
            passes = objective.draw_prior_pass(self.model, part.seed, length)
        else:
            rate = settings.posterior_rate if goal == "both" else None
            passes = objective.draw_passes(
                self.model, part.seed, length, rate, settings.score_prior_from
            )
        with mixed_precision(settings.mixed_precision):
            with tf.GradientTape() as tape:
                total, terms = objective.negative_elbo(self.model, episode, passes, kl_weight)
                loss = total / settings.batch_size
            # Prior rollouts leave the posterior's weights out.
            gradients = tape.gradient(loss, self._weights, unconnected_gradients="zero")
        figures = {
            "loss": loss,
            "nll": -tf.reduce_sum(terms.log_likelihood[0]),
            "kl": tf.reduce_sum(terms.kl[0]) / self.settings.batch_size,
            "targets": tf.cast(tf.reduce_sum(episode.target.count), tf.float32),
        }
        return gradients, figures

    def _clip_and_apply(self, rate: tf.Tensor, sums: tuple[dict, dict]) -> dict[str, tf.Tensor]:
        # A lone replica's inputs have no device, and all_reduce refuses those.
        sums = tf.nest.map_structure(tf.identity, sums)
        # Clipping each replica's gradient before the sum would be another update.
        context = tf.distribute.get_replica_context()
        gradients, totals = context.all_reduce(tf.distribute.ReduceOp.SUM, sums)
        norm = tf.linalg.global_norm(list(gradients.values()))
        figures = {
            "loss": totals["loss"],
            "reconstruction": tf.math.divide_no_nan(totals["nll"], totals["targets"]),
            "kl": totals["kl"],
            "gradient_norm": norm,
        }

        def apply() -> tf.Tensor:
            scale = tf.minimum(1.0, self.settings.clip_norm / norm)
            self._optimizer.apply({name: scale * g for name, g in gradients.items()}, rate)
            return tf.constant(True)

        finite = tf.reduce_all(tf.math.is_finite(list(figures.values())))
        return figures | {"applied": tf.cond(finite, apply, lambda: tf.constant(False))}

    def _state(self) -> dict[str, Any]:
        """What a checkpoint holds beside the weights. The learning rate is left to the flags."""
        slots = {n: getattr(self._optimizer, n) for n in ("iterations", "momentum", "velocity")}
        return slots | {"progress": self._stored_progress}
