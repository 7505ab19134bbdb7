"""The episodes that all runs are scored on, and the regime that splits them."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_pipelines.episodes import reader
from data_pipelines.episodes.episode_set import EpisodeSet, open_set
from data_pipelines.episodes.generation import GeneratedSet
from data_pipelines.episodes.regimes import SplitSettings
from data_pipelines.worlds import WorldSettings
from data_pipelines.worlds.base import World
from snp_tf.support.errors import UserError
from trainers.evaluation.settings import EvaluationSettings
from trainers.evaluation.subjects import Subject, is_built_in
from trainers.fit import check_fit

# The mean of more training episodes would hardly differ.
_EPISODES_IN_MEAN = 256
_FRESH_PICTURE_EPISODES, _FRESH_VECTOR_EPISODES = 32, 256


class Exam(NamedTuple):
    """The first `episodes` of a test split. `world` made them, if a built-in one did."""

    data: EpisodeSet
    episodes: int
    split: SplitSettings
    world: World | None
    mean_y: np.ndarray


def set_exam(subjects: list[Subject], settings: EvaluationSettings, scratch: Path) -> Exam:
    """Any episodes that have to be generated go in `scratch`."""
    first = subjects[0]
    regime = settings.regime or _shared(subjects, lambda s: s.split.regime, "regime", "--regime")
    split = SplitSettings(regime, settings.targets or first.split.targets)
    if settings.data and settings.jitter_share >= 0:
        raise UserError("--jitter_share is for fresh episodes, so it cannot go with --data.")
    if not settings.data:
        _shared(subjects, _world_of, "world", "--data")
    if settings.data or not is_built_in(first.source):
        data = open_set(settings.data or first.data)
    else:
        data = _fresh_episodes(first, split, settings, scratch / "test")
    for subject in subjects:
        check_fit(subject.config, data)
    split.check_views(data.manifest.views, data.manifest.ragged)
    if not (stored := data.manifest.count("test")):
        raise UserError(f"The data in {data.folder} has no held-out episodes.")
    data.verify()
    source = data.manifest.source
    world = WorldSettings.pick(source).make() if is_built_in(source) else None
    mean_y = reader.mean_y(_training_set(first, scratch / "train"), _EPISODES_IN_MEAN)
    return Exam(data, min(stored, settings.episodes or stored), split, world, mean_y)


def _world_of(subject: Subject) -> str:
    if not is_built_in(subject.source):
        return str(subject.data)
    world = WorldSettings.pick(subject.source)
    return " ".join([world.world, *(f"{name}={value}" for name, value in world.options.items())])


def _shared(subjects: list[Subject], read: Callable[[Subject], str], what: str, cure: str) -> str:
    first, *others = dict.fromkeys(map(read, subjects))
    if others:
        raise UserError(f"The runs differ in {what}: {first}, and {others[0]}. Choose with {cure}.")
    return first


def _fresh_episodes(
    subject: Subject, split: SplitSettings, settings: EvaluationSettings, folder: Path
) -> GeneratedSet:
    """The test stream of the subject's world, with episodes that outlast its training."""
    pictures = len(subject.config.data_shapes["y"]) > 1
    count = settings.episodes or (_FRESH_PICTURE_EPISODES if pictures else _FRESH_VECTOR_EPISODES)
    world = dataclasses.replace(
        WorldSettings.pick(subject.source),
        episodes=count,
        held_out=count,
        length=max(subject.length, split.rule.horizon),
        seed=settings.seed,
    )
    if settings.jitter_share >= 0:
        if "jitter" not in world.options:
            raise UserError(f"jitter_share does not apply to the {world.world} world.")
        share = settings.jitter_share
        world = dataclasses.replace(world, jitter=share > 0, jitter_share=share or 1.0)
    return GeneratedSet(folder, world)


def _training_set(subject: Subject, folder: Path) -> EpisodeSet:
    """A built-in world's first episodes are made again, so that its data need not be at hand."""
    if not is_built_in(subject.source):
        return open_set(subject.data)
    world = WorldSettings.pick(subject.source)
    count = min(world.counts["train"], _EPISODES_IN_MEAN)
    return GeneratedSet(folder, dataclasses.replace(world, episodes=count + 1, held_out=1))
