"""Fine-tunes the pretrained networks on one table, for as long as that helps on held-out times."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from snp_tf.models.seasonal.network import Network, pinball_loss
from trainers.forecasting.seasonal.examples import Labelled
from trainers.training import loop
from trainers.training.learner import Learner
from trainers.training.objectives import Loss
from trainers.training.schedules import Progress
from trainers.training.settings import TrainingSettings

_MOST_UPDATES, _BATCH_SIZE, _LEARNING_RATE, _WARM_UP = 600, 256, 1.5e-3, 20
_CHECK_EVERY, _CHECKED = 25, 2048
_BLOCKS, _REACH = 5, 30.0
# The share of the way from the pretrained weights to the trained ones that the model goes.
_TRUST = 0.8


class Batch(NamedTuple):
    """Each member's own examples [E, N, ...], and their weights in the loss."""

    data: Labelled
    weight: np.ndarray

    def losses(self, knots: tf.Tensor) -> tf.Tensor:
        """[E, N]."""
        return self.weight * pinball_loss(knots, self.data.y, self.data.examples.floor, _REACH)

    def loss(self, knots: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.reduce_mean(self.losses(knots), -1))


class HeldOut(NamedTuple):
    """The members' `knots` for examples that they had not seen. The first has the latest block."""

    batch: Batch
    knots: np.ndarray


def fine_tune(
    network: Network, data: Labelled, most_updates: int, rng: np.random.Generator
) -> tuple[int, HeldOut | None]:
    """Finds how many updates help, each member on its own held-out block of time. Then all the
    members start again, and make that many updates on everything."""
    training, held_out = purged_folds(data.origin, data.target, members := network.codes.shape[0])
    if min(map(len, training + held_out)) < _BATCH_SIZE // 8:
        return 0, None
    settings = TrainingSettings(
        steps=most_updates or _MOST_UPDATES, learning_rate=_LEARNING_RATE, clip_norm=members**0.5
    )
    objective = Loss(lambda network, batch: batch.loss(network.members(batch.data.examples)))
    learner = Learner(
        lambda: network,
        settings,
        objective=objective,
        learning_rate=_rate,
        average_decay=0.97,
        jit_compile=True,
    )
    start, weight = network.get_weights(), _importance(data)

    def batches(rows: list[np.ndarray], size: int) -> Iterator[list[Batch]]:
        for _ in itertools.count():
            index = np.stack([own[rng.integers(len(own), size=size)] for own in rows])
            yield [Batch(data.at(index), weight[index])]

    [check] = next(batches(held_out, _CHECKED))
    examples = tf.nest.map_structure(tf.constant, check.data.examples)
    predict = tf.function(network.members, autograph=False).get_concrete_function(examples)
    best, updates = predict(examples), 0
    lowest = check.loss(best)

    def has_stopped_improving(_: dict) -> bool:
        nonlocal best, updates, lowest
        with learner.average.applied():
            if (loss := check.loss(knots := predict(examples))) < lowest:
                best, updates, lowest = knots, learner.progress.step, loss
        return learner.progress.step >= 1.5 * updates + 2 * _CHECK_EVERY

    loop.train(learner, batches(training, _BATCH_SIZE), has_stopped_improving, _CHECK_EVERY)
    network.set_weights(start)
    if updates:
        learner.restart(dataclasses.replace(settings, steps=updates))
        loop.train(learner, batches([np.arange(len(data.y))] * members, _BATCH_SIZE))
        with learner.average.applied():
            trained = network.get_weights()
        network.set_weights([a + _TRUST * (b - a) for a, b in zip(start, trained, strict=True)])
    return updates, HeldOut(check, best.numpy())


def purged_folds(
    origin: np.ndarray, target: np.ndarray, members: int
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Each member's examples to train on, and those of its block, counted from the latest.

    An example that reaches into a block from outside is used for neither. It shares its origin or
    its outcome with others, so a network could score well on it by memory.
    """
    edges = np.quantile(target, np.arange(1, _BLOCKS) / _BLOCKS)
    first, last = (np.searchsorted(edges, ticks) for ticks in (origin + 1, target))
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


def _rate(settings: TrainingSettings, progress: Progress) -> float:
    """It does not decay, so that the first updates of a run are those of a longer one."""
    return settings.learning_rate * min(1, (progress.step + 1) / _WARM_UP)
