"""One update of a model, over all replicas and accumulated parts."""

import dataclasses
import json
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import tensorflow as tf

from data_pipelines.reader import Batch
from snp_tf import objective
from snp_tf.episode import Sets
from snp_tf.process import Process
from snp_tf.runs import Run
from snp_tf.support.errors import UserError
from snp_tf.weights import named_weights
from trainers import schedules
from trainers.optimizers import OPTIMIZERS
from trainers.schedules import Progress
from trainers.settings import TrainingSettings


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
            self._weights = {n: w for n, w in named_weights(self.model).items() if w.trainable}
            self._optimizer = OPTIMIZERS[settings.optimizer](settings.learning_rate)
            self._optimizer.build(list(self._weights.values()))
        self._stored_progress = tf.Variable("")
        self._rate = settings.learning_rate
        self.update_whole = self._on_replicas(lambda *a: self._clip_and_apply(self._sum_part(*a)))
        self.sum_part = self._on_replicas(self._sum_part)
        self._add = self._on_replicas(lambda *sums: tf.nest.map_structure(tf.add, *sums))
        self._apply = self._on_replicas(self._clip_and_apply)

    def update(self, parts: Sequence[Batch]) -> dict[str, float]:
        """Makes one update from `batch_size / part_size` parts, and returns its figures."""
        settings, progress = self.settings, self.progress
        goal = schedules.objective(settings, progress)
        rate = schedules.learning_rate(settings, progress)
        kl_weight = schedules.kl_weight(settings, progress.step)
        if rate != self._rate:
            self._optimizer.learning_rate = self._rate = rate
        results = self._run(iter(parts), tf.constant(kl_weight, tf.float32), goal)
        results = self.strategy.experimental_local_results(results)[0]
        figures = {name: float(value) for name, value in results.items()}
        if not all(map(math.isfinite, figures.values())):
            raise UserError(
                f"The loss or its gradient is not finite at step {progress.step + 1}, and was not "
                "saved. Check the data, or resume with a lower --learning_rate."
            )
        progress.step += 1
        progress.episodes += settings.batch_size
        progress.watch_plateau(settings, figures["reconstruction"])
        return figures | {
            "alpha": int(goal == "both"),
            "learning_rate": rate,
            "kl_weight": kl_weight,
        }

    def save(self, run: Run) -> None:
        self._stored_progress.assign(json.dumps(dataclasses.asdict(self.progress)))
        run.save(self.progress.step, self.model, self._state())

    def restore(self, run: Run) -> bool:
        """Carries on from the newest checkpoint. Returns false if there is none."""
        if found := run.restore(self.model, self._state()):
            self.progress = Progress(**json.loads(self._stored_progress.numpy()))
        return found

    def _run(self, parts: Iterator[Batch], kl_weight: tf.Tensor, goal: str) -> Any:
        def deal() -> Any:
            return self.strategy.experimental_distribute_values_from_function(lambda _: next(parts))

        if self.settings.accumulate == 1:
            # One call, since passing gradients through Python shows in a small model's step.
            return self.update_whole(deal(), kl_weight, goal)
        total = self.sum_part(deal(), kl_weight, goal)
        for _ in range(self.settings.accumulate - 1):
            total = self._add(total, self.sum_part(deal(), kl_weight, goal))
        return self._apply(total)

    def _on_replicas(self, function: Callable) -> Callable:
        return tf.function(lambda *args: self.strategy.run(function, args), autograph=False)

    def _sum_part(self, part: Batch, kl_weight: tf.Tensor, goal: str) -> tuple[list, dict]:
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
        with tf.GradientTape() as tape:
            total, terms = objective.negative_elbo(self.model, episode, passes, kl_weight)
            loss = total / self.settings.batch_size
        figures = {
            "loss": loss,
            "nll": -tf.reduce_sum(terms.log_likelihood[0]),
            "kl": tf.reduce_sum(terms.kl[0]) / self.settings.batch_size,
            "targets": tf.cast(tf.reduce_sum(episode.target.count), tf.float32),
        }
        # Prior rollouts leave the posterior's weights out.
        weights = [weight.value for weight in self._weights.values()]
        return tape.gradient(loss, weights, unconnected_gradients="zero"), figures

    def _clip_and_apply(self, sums: tuple[list, dict]) -> dict[str, tf.Tensor]:
        # A lone replica's inputs have no device, and all_reduce refuses those.
        sums = tf.nest.map_structure(tf.identity, sums)
        # Keras would clip each replica's gradient before summing them, which is another update.
        context = tf.distribute.get_replica_context()
        gradients, figures = context.all_reduce(tf.distribute.ReduceOp.SUM, sums)
        norm = tf.linalg.global_norm(gradients)
        # The optimizer sums over the replicas once more.
        scale = tf.minimum(1.0, self.settings.clip_norm / norm) / context.num_replicas_in_sync
        self._optimizer.apply([scale * gradient for gradient in gradients])
        return {
            "loss": figures["loss"],
            "reconstruction": figures["nll"] / figures["targets"],
            "kl": figures["kl"],
            "gradient_norm": norm,
        }

    def _state(self) -> dict[str, Any]:
        """What a checkpoint holds beside the weights. The learning rate is left to the flags."""
        state = {"progress": self._stored_progress, "iterations": self._optimizer.iterations.value}
        for moment in ("momentum", "velocity"):
            slots = [slot.value for slot in self._optimizer.variables if slot.name.endswith(moment)]
            state[moment] = dict(zip(self._weights, slots, strict=True))
        return state
