"""Starts or resumes a run. Everything is checked before anything is written."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import tensorflow as tf

from data_pipelines import reader
from data_pipelines.episode_set import open_set
from data_pipelines.generation import GeneratedSet
from data_pipelines.regimes import SplitSettings, usual_regime
from data_pipelines.worlds import WorldSettings
from snp_tf import models
from snp_tf.configs import Config
from snp_tf.layers.kalman.adapt import adapt
from snp_tf.layers.kalman.process import Kalman
from snp_tf.runs import Run
from snp_tf.support.errors import UserError
from snp_tf.support.settings import describe_changes
from trainers import loop, schedules
from trainers.devices import mirrored_strategy
from trainers.fit import check_fit
from trainers.journal import METRICS_FILE
from trainers.learner import Learner
from trainers.preview import Preview
from trainers.settings import Placement, TrainingSettings


def launch(config_type: type[Config], given: dict[str, Any], defaults: dict[str, Any]) -> None:
    """`given` holds settings by name. The others are the run's stored ones, or the defaults."""
    placement = Placement.pick(given)
    strategy, run = mirrored_strategy(placement.replicas), Run(placement.workdir)
    values = defaults | _with_stored(run, config_type, given)
    settings = TrainingSettings.pick(values)
    if settings.data:
        data = open_set(settings.data)
    else:
        # Shards are made during training, which needs the other cores more.
        workers = max(1, (os.cpu_count() or 1) // 2)
        data = GeneratedSet(run.folder / "data", WorldSettings.pick(values), workers)
    manifest = data.manifest
    split = SplitSettings.pick({"regime": usual_regime(manifest.source)} | values)
    sizes = config_type.sizes_for(manifest.item_shapes, manifest.length)
    config = config_type.pick(sizes | manifest.model | values)
    check_fit(config, data)
    if not manifest.count("train"):
        raise UserError(f"The data in {data.folder} has no training episodes.")
    split.check_views(manifest.views, manifest.ragged)
    data.verify()
    learner = Learner(lambda: models.build(config), settings, strategy)
    if not learner.restore(run) and isinstance(learner.model, Kalman):
        adapt(learner.model, *reader.sample_points(data))
    progress = learner.progress
    if limit := schedules.limit_reached(settings, progress):
        print(f"{run.folder} is at step {progress.step} already. Raise --{limit} to train further.")
        return

    parts = (settings.steps - progress.step) * settings.batch_size // learner.part_size
    stream = reader.training_batches(
        data, split, learner.part_size, settings.seed, progress.episodes, parts
    )
    training = dataclasses.asdict(settings) | dataclasses.asdict(split)
    if not settings.data:
        training |= {name: v for name, v in manifest.source.items() if not hasattr(config, name)}
    run.write_settings(config, training | {"trained_on": manifest.origin})
    size = sum(weight.shape.num_elements() for weight in learner.model.weights)
    print(f"Training {size:,} weights from step {progress.step} on {manifest.summary()}.")
    try:
        loop.train(learner, iter(stream), run, Preview(learner.model, data, split.regime))
    except tf.errors.ResourceExhaustedError as error:
        raise UserError(
            "Memory or disk space ran out. For memory, raise --accumulate or lower --targets."
        ) from error
    except tf.errors.OpError:
        # If a shard has been damaged since the start, this says which.
        data.verify(decode_all=True)
        raise
    print(f"{run.folder} is at step {progress.step}.")


def _with_stored(run: Run, config_type: type[Config], given: dict[str, Any]) -> dict[str, Any]:
    if given.get("data"):
        given = given | {"data": str(Path(given["data"]).resolve())}
    if not run.settings_path.exists():
        if run.checkpoints.exists() or (run.folder / METRICS_FILE).exists():
            raise UserError(f"{run.folder} holds results but no config.json. Choose a new folder.")
        return given
    config, training = run.read_settings()
    if not isinstance(config, config_type):
        raise UserError(f"{run.folder} holds a {config.model} model, which the other trainer made.")
    if changes := describe_changes(dataclasses.asdict(config), given):
        raise UserError(
            f"{run.folder} holds a different model, with {changes}. Choose a new --workdir, or "
            "resume without those flags."
        )
    if changes := describe_changes({"optimizer": TrainingSettings.pick(training).optimizer}, given):
        raise UserError(f"{run.folder} holds the state of {changes}. Choose a new --workdir.")
    return training | dataclasses.asdict(config) | given
