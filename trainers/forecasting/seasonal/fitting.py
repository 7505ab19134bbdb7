"""Fits the seasonal model to a table: the closed-form parts, and then the pretrained networks."""

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from data_pipelines.tables.history import History
from snp_tf.models.seasonal.config import SeasonalConfig
from snp_tf.models.seasonal.model import Seasonal
from snp_tf.models.seasonal.network import Network, pinball_loss, widened
from snp_tf.models.seasonal.reader import Examples, window_length
from trainers.forecasting.grid import Grid
from trainers.forecasting.periods import find_periods
from trainers.forecasting.seasonal.examples import (
    Labelled,
    draw_queries,
    read_labelled,
    useful_length,
)
from trainers.forecasting.seasonal.projecting import tape_of
from trainers.forecasting.settings import FitSettings
from trainers.training import loop
from trainers.training.learner import Learner, seeded_initializers
from trainers.training.objectives import Loss
from trainers.training.settings import TrainingSettings

# Fewer readings than this would teach the networks less than they would mislead them.
_FEWEST_READINGS = 300
_MOST_ORIGINS, _LEADS, _USUAL_HORIZON = 16_000, 5, 48
_MOST_UPDATES, _BATCH_SIZE, _LEARNING_RATE, _WARM_UP = 1000, 256, 1.5e-3, 20
_CHECK_EVERY, _CHECKED = 25, 2048
_BLOCKS, _REACH = 5, 30.0
# The share of the way from the pretrained weights to the trained ones that the model goes.
_TRUST = 0.8
_WIDENINGS = np.exp(np.linspace(-0.3, 0.5, 17), dtype=np.float32)

Batch = tuple[Examples, np.ndarray, np.ndarray]


def fit(
    history: History, until: float, settings: FitSettings
) -> tuple[SeasonalConfig, Seasonal, int]:
    grid, rng = Grid.of(history, until), np.random.default_rng(settings.seed)
    tape, cycles = tape_of(grid, history), settings.cycles
    if cycles is None:
        cycles = find_periods(grid.values, history.calendar.cycles())
    periods, (_, places, columns) = tuple(cycles.values()), tape.y.shape
    config = SeasonalConfig(
        x_size=grid.x.shape[1],
        y_size=columns,
        inputs=tape.inputs.shape[2],
        places=places,
        interpolates=bool(history.columns.x) and history.columns.has_coordinates,
        window=window_length(periods),
    )
    with seeded_initializers(settings.seed):
        model = Seasonal(config)
    readout = model.decoder.readout
    readout.reader.adapt(tape, periods, np.diff(grid.bounds).max())
    readout.adapt(grid.x, [part for part in np.split(tape.y, grid.bounds[1:-1]) if len(part)])
    readout.network.trunk.load_pretrained()
    if (readings := np.isfinite(grid.y).sum()) < _FEWEST_READINGS:
        return config, model, 0

    shape, horizon = (
        (min(_MOST_ORIGINS, 3 * readings), _LEADS),
        max(settings.horizon or _USUAL_HORIZON, 12),
    )
    queries = draw_queries(tape, grid.bounds, grid.ticks, grid.y.shape[2], shape, horizon, rng)
    length = useful_length(config.window, grid.bounds)
    data = read_labelled(readout.reader, tape, grid.bounds, queries, length)
    return config, model, _train(readout.network, data, settings, rng)


def _train(network: Network, data: Labelled, wishes: FitSettings, rng: np.random.Generator) -> int:
    """Finds how many updates help, each member on its own held-out block of time. Then all the
    members start again, and make that many updates on everything."""
    training, held_out = purged_folds(data, members := network.codes.shape[0])
    if min(map(len, training + held_out)) < _BATCH_SIZE // 8:
        return 0
    settings = TrainingSettings(
        steps=wishes.steps or _MOST_UPDATES,
        learning_rate=_LEARNING_RATE,
        weight_decay=0.0,
        clip_norm=members**0.5,
    )
    learner = Learner(
        lambda: network,
        settings,
        objective=Loss(lambda network, batch: _loss(network.members(batch[0]), batch)),
        learning_rate=lambda settings, progress: (
            settings.learning_rate * min(1, (progress.step + 1) / _WARM_UP)
        ),
        average_decay=0.97,
        jit_compile=True,
    )
    start, weight = network.get_weights(), _importance(data)

    def batches(rows: list[np.ndarray], size: int) -> Iterator[list[Batch]]:
        for _ in itertools.count():
            index = np.stack([own[rng.integers(len(own), size=size)] for own in rows])
            yield [
                (Examples(*(part[index] for part in data.examples)), data.y[index], weight[index])
            ]

    [check] = next(batches(held_out, _CHECKED))
    predict = tf.function(lambda: network.members(check[0]), autograph=False)
    knots, updates = predict(), 0
    lowest = _loss(knots, check)

    def has_stopped_improving(_: dict) -> bool:
        nonlocal knots, updates, lowest
        with learner.average.applied():
            if (loss := _loss(now := predict(), check)) < lowest:
                knots, updates, lowest = now, learner.progress.step, loss
        return learner.progress.step >= 1.5 * updates + 2 * _CHECK_EVERY

    loop.train(learner, batches(training, _BATCH_SIZE), has_stopped_improving, _CHECK_EVERY)
    network.set_weights(start)
    if updates:
        learner.restart(dataclasses.replace(settings, steps=updates))
        loop.train(learner, batches([np.arange(len(data.y))] * members, _BATCH_SIZE))
        with learner.average.applied():
            trained = network.get_weights()
        network.set_weights([a + _TRUST * (b - a) for a, b in zip(start, trained, strict=True)])
    network.widening.assign(_best_widening(knots, check))
    return updates


def purged_folds(data: Labelled, members: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Each member's examples to train on, and those of its block, counted from the latest.

    An example that reaches into a block from outside is used for neither. It shares its origin or
    its outcome with others, so a network could score well on it by memory.
    """
    edges = np.quantile(data.target, np.arange(1, _BLOCKS) / _BLOCKS)
    first, last = (np.searchsorted(edges, ticks) for ticks in (data.origin + 1, data.target))
    blocks = _BLOCKS - 1 - np.arange(members) % _BLOCKS
    training = [np.flatnonzero((last < block) | (block < first)) for block in blocks]
    return training, [np.flatnonzero((first == block) & (last == block)) for block in blocks]


def _importance(data: Labelled) -> np.ndarray:
    """[N]: halfway between counting errors in each example's units and in its channel's."""
    scale, channel = data.examples.scale, data.examples.channel
    errors = np.bincount(channel, scale * np.minimum(abs(data.y), 20))
    weight = np.sqrt(
        np.minimum(scale * np.bincount(channel)[channel] / (errors[channel] + 1e-300), 5)
    )
    return (weight / weight.mean()).astype(np.float32)


def _loss(knots: tf.Tensor, batch: Batch) -> tf.Tensor:
    examples, y, weight = batch
    return tf.reduce_sum(
        tf.reduce_mean(weight * pinball_loss(knots, y, examples.floor, _REACH), -1)
    )


def _best_widening(knots: tf.Tensor, batch: Batch) -> list[float]:
    """The knots below and above the median have separate losses, so each side is chosen alone."""
    return [
        min(_WIDENINGS, key=lambda factor: _loss(widened(knots, factor**side), batch))
        for side in np.eye(2, dtype=np.float32)
    ]
