"""Fits a Kalman model to the steps of a training span, and stops when its last part says so."""

import dataclasses
from typing import cast

import numpy as np
import tensorflow as tf

from data_pipelines.episodes.reader import Batch
from snp_cli.progress import progress_bar
from snp_tf import objective
from snp_tf.models.kalman.config import KalmanConfig
from snp_tf.models.kalman.model import Kalman
from trainers.forecasting.settings import FitSettings
from trainers.forecasting.steps import Steps
from trainers.forecasting.windows import draw_windows
from trainers.training.learner import Learner
from trainers.training.settings import TrainingSettings

MOST_ANCHORS = 128
_HELD_BACK_SHARE = 0.15
_ROUND, _PATIENCE, _CHECK_BATCHES = 20, 4, 5


def fit(
    steps: Steps, periods: list[float], wishes: FitSettings
) -> tuple[KalmanConfig, Kalman, int]:
    """Returns the best model along the way, and the updates that it had."""
    (_, x_size), (_, y_size), places = steps.x.shape, steps.y.shape, len(np.unique(steps.x, axis=0))
    # An update's cost grows with the columns and with the cube of the anchors.
    anchors = min(places, round(MOST_ANCHORS / y_size ** (1 / 3)))
    config = KalmanConfig(
        "kalman", x_size, y_size, anchors=anchors, timed=True, cycles=len(periods)
    )
    settings = TrainingSettings(
        steps=wishes.steps,
        decay_steps=wishes.steps,
        batch_size=int(np.clip(256 / anchors / y_size, 2, 16)),
        seed=wishes.seed,
        learning_rate=0.06,
        dropout_from="never",
    )
    learner = Learner(lambda: Kalman(config), settings, tf.distribute.get_strategy())
    model = cast(Kalman, learner.model)
    model.dynamics.periods.assign(np.array(periods))
    series, tick = steps.series[steps.of_reading], steps.tick[steps.of_reading]
    model.dynamics.adapt(steps.x, steps.y, series, tick, bend=True)
    return config, model, _train(learner, steps)


def _train(learner: Learner, steps: Steps) -> int:
    """Each round's mean weights are scored on the last steps, which those rounds never see.

    The best then have a gentle round on all the steps, since the last are the most like the next.
    """
    model, settings = learner.model, learner.settings
    rng, ticks = np.random.default_rng(settings.seed), np.unique(steps.tick)
    held_back = steps.tick >= ticks[int((1 - _HELD_BACK_SHARE) * len(ticks))]
    checks = [
        draw_windows(steps, held_back, settings.batch_size, rng) for _ in range(_CHECK_BATCHES)
    ]

    @tf.function(autograph=False)
    def loss_of(batch: Batch) -> tf.Tensor:
        passes = objective.draw_passes(model, batch.seed, batch.episode.action.shape[1], None)
        return objective.negative_elbo(model, batch.episode, passes)[0]

    def take_round(allowed: np.ndarray, updates: int) -> list[np.ndarray]:
        """Leaves the model with the round's mean weights, and returns the last ones."""
        history = []
        for _ in range(updates):
            learner.update([draw_windows(steps, allowed, settings.batch_size, rng)])
            history.append(model.get_weights())
            bar.update()
        model.set_weights([np.mean(w, 0, np.float64) for w in zip(*history, strict=True)])
        return history[-1]

    lowest, best, best_step, progress = np.inf, model.get_weights(), 0, learner.progress
    final = min(2 * _ROUND, settings.steps // 2)
    with progress_bar(settings.steps, "step") as bar:
        while left := min(settings.steps - final, best_step + _PATIENCE * _ROUND) - progress.step:
            last = take_round(~held_back, min(_ROUND, left))
            if (loss := sum(float(loss_of(batch)) for batch in checks)) < lowest:
                lowest, best, best_step = loss, model.get_weights(), progress.step
            model.set_weights(last)
        model.set_weights(best)
        learner.settings = dataclasses.replace(settings, decay_steps=0, learning_rate=0.03)
        take_round(np.ones_like(held_back), final)
    return best_step + final
