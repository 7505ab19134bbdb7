"""Teaches a `Trunk` to forecast generated tables."""

import itertools

import numpy as np
import tensorflow as tf

from snp_cli.progress import progress_bar
from snp_tf.models.seasonal.network import Trunk, pinball_loss
from snp_tf.models.seasonal.reader import Reader, window_length
from snp_tf.models.seasonal.tape import Tape
from trainers.forecasting.seasonal.examples import (
    Labelled,
    draw_queries,
    joined,
    read_labelled,
    useful_length,
)
from trainers.forecasting.seasonal.generated import MOST_PLACES, draw_table
from trainers.training import loop
from trainers.training.learner import Learner
from trainers.training.objectives import Loss
from trainers.training.settings import TrainingSettings

_BATCH_SIZE, _LEADS, _REACH = 1024, 4, 3.0


def pretrained_trunk(tables: int, steps: int, seed: int) -> Trunk:
    rng, reader, parts = np.random.default_rng(seed), Reader(MOST_PLACES, 1, 0), []
    with progress_bar(tables, "table") as bar:
        for _ in range(tables):
            parts.append(_examples_of_a_table(reader, rng))
            bar.update()
    data = joined(parts)
    settings = TrainingSettings(
        steps=steps,
        optimizer="muon",
        learning_rate=4e-3,
        decay_steps="100%",
        weight_decay=0.1,
        clip_norm=1.0,
        seed=seed,
    )
    learner = Learner(
        lambda: Trunk(1), settings, objective=Loss(_loss), average_decay=0.995, jit_compile=True
    )
    batches = (
        [data.at(rng.integers(len(data.y), size=(1, _BATCH_SIZE)))] for _ in itertools.count()
    )
    loop.train(learner, batches)
    with learner.average.applied():
        weights = learner.model.get_weights()
    learner.model.set_weights(weights)
    return learner.model


def _examples_of_a_table(reader: Reader, rng: np.random.Generator) -> Labelled:
    values, periods = draw_table(rng)
    (length, places), bounds = values.shape, np.array([0, len(values)])
    # Every table has the same number of places, so that the reader is traced once.
    y = np.pad(values, [(0, 0), (0, MOST_PLACES - places)], constant_values=np.nan)[..., None]
    tape = Tape(y, np.zeros((length, MOST_PLACES, 0), np.float32))
    reader.adapt(tape, periods, length)
    shape, horizon = (
        (56 if places > 1 else 28, _LEADS),
        np.clip(2 * min(periods, default=0), 16, 64),
    )
    queries = draw_queries(tape, bounds, np.arange(length), 1, shape, horizon, rng)
    data = read_labelled(
        reader, tape, bounds, queries, useful_length(window_length(periods), bounds)
    )
    halved = {name: np.float16(getattr(data.examples, name)) for name in ("candidates", "features")}
    return data._replace(
        examples=data.examples._replace(**halved, extras=np.zeros((len(data.y), 0)))
    )


def _loss(trunk: Trunk, batch: Labelled) -> tf.Tensor:
    candidates, features = (tf.cast(part, tf.float32) for part in batch.examples[:2])
    hidden = trunk.hidden(batch.examples._replace(candidates=candidates, features=features))
    knots = trunk.knots(candidates, hidden)
    return tf.reduce_mean(pinball_loss(knots, batch.y, batch.examples.floor, _REACH))
