"""Fits a Kalman model to the steps of a training span, and stops when its last part says so."""

import dataclasses
from collections.abc import Iterator
from typing import cast

import numpy as np
import tensorflow as tf

from data_pipelines.episodes.reader import Batch
from data_pipelines.tables.history import History
from snp_tf import objective
from snp_tf.models.kalman.config import KalmanConfig
from snp_tf.models.kalman.model import Kalman
from trainers.forecasting.kalman import preparing
from trainers.forecasting.kalman.steps import Steps
from trainers.forecasting.kalman.windows import draw_windows
from trainers.forecasting.settings import FitSettings
from trainers.training import loop
from trainers.training.learner import Learner
from trainers.training.settings import TrainingSettings

MOST_ANCHORS = 128
_HELD_BACK_SHARE = 0.15
_MOST_UPDATES, _FINAL_UPDATES, _AVERAGE_DECAY = 300, 40, 0.9
_CHECK_EVERY, _PATIENCE, _CHECK_BATCHES = 20, 4, 5


def fit(history: History, until: float, wishes: FitSettings) -> tuple[KalmanConfig, Kalman, int]:
    """Returns the best model along the way, and the updates that it had."""
    steps = preparing.steps_of(history, history.arrays.ticks <= until)
    periods = preparing.periods(history, until, wishes.cycles)
    (_, x_size), (_, y_size), places = steps.x.shape, steps.y.shape, len(np.unique(steps.x, axis=0))
    # An update's cost grows with the columns and with the cube of the anchors.
    anchors = min(places, round(MOST_ANCHORS / y_size ** (1 / 3)))
    config = KalmanConfig(
        "kalman", x_size, y_size, anchors=anchors, timed=True, cycles=len(periods)
    )
    settings = TrainingSettings(
        steps=wishes.steps or _MOST_UPDATES,
        decay_steps=wishes.steps or _MOST_UPDATES,
        batch_size=int(np.clip(256 / anchors / y_size, 2, 16)),
        seed=wishes.seed,
        learning_rate=0.06,
        dropout_from="never",
    )
    learner = Learner(lambda: Kalman(config), settings, average_decay=_AVERAGE_DECAY)
    model = cast(Kalman, learner.model)
    model.dynamics.periods.assign(np.array(periods))
    series, tick = steps.series[steps.of_reading], steps.tick[steps.of_reading]
    model.dynamics.adapt(steps.x, steps.y, series, tick, bend=True)
    return config, model, _train(learner, steps)


def _train(learner: Learner, steps: Steps) -> int:
    """The weights' moving average is scored on the last steps, which the updates do not see.

    The best then have gentle updates on all the steps, as the last are the most like the next.
    """
    model, settings = learner.model, learner.settings
    rng, ticks = np.random.default_rng(settings.seed), np.unique(steps.tick)
    held_back = steps.tick >= ticks[int((1 - _HELD_BACK_SHARE) * len(ticks))]
    checks = [
        draw_windows(steps, held_back, settings.batch_size, rng) for _ in range(_CHECK_BATCHES)
    ]
    lowest, best, best_step, progress = np.inf, model.get_weights(), 0, learner.progress

    @tf.function(autograph=False)
    def loss_of(batch: Batch) -> tf.Tensor:
        passes = objective.draw_passes(model, batch.seed, batch.episode.action.shape[1], None)
        return objective.negative_elbo(model, batch.episode, passes)[0]

    def batches(allowed: np.ndarray) -> Iterator[list[Batch]]:
        while True:
            yield [draw_windows(steps, allowed, settings.batch_size, rng)]

    def averaged() -> list[np.ndarray]:
        with learner.average.applied():
            return model.get_weights()

    def is_past_its_best(_: object) -> bool:
        nonlocal lowest, best, best_step
        with learner.average.applied():
            loss = sum(float(loss_of(batch)) for batch in checks)
        if loss < lowest:
            lowest, best, best_step = loss, averaged(), progress.step
        return progress.step >= best_step + _PATIENCE * _CHECK_EVERY

    final = min(_FINAL_UPDATES, settings.steps // 2)
    learner.settings = dataclasses.replace(settings, steps=settings.steps - final)
    loop.train(learner, batches(~held_back), is_past_its_best, _CHECK_EVERY)
    model.set_weights(best)
    learner.settings = dataclasses.replace(
        settings, steps=progress.step + final, decay_steps=0, learning_rate=0.03
    )
    loop.train(learner, batches(np.ones_like(held_back)))
    model.set_weights(averaged())
    return best_step + final
