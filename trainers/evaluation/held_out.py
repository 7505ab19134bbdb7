"""The episodes that all runs are scored on, and the regime that splits them."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_pipelines.episodes.episode_set import EpisodeSet, open_set
from data_pipelines.episodes.generation import GeneratedSet
from data_pipelines.episodes.regimes import SplitSettings
from data_pipelines.worlds import WorldSettings
from data_pipelines.worlds.base import SceneWorld, World
from snp_tf.support.errors import UserError
from trainers.evaluation.runs import TrainedRun, is_built_in
from trainers.evaluation.settings import EvaluationSettings
from trainers.training.plans import check_data

# The mean of more training episodes would hardly differ.
_EPISODES_IN_MEAN = 256
_BYTES_OF_TRAINING_VIEWS = 2**27
_FRESH_PICTURE_EPISODES, _FRESH_VECTOR_EPISODES = 32, 256


class HeldOut(NamedTuple):
    """The first `episodes` of the test split of `data`.

    Attributes:
        world: the built-in world that made them, if one did.
        mean_y: the mean of the first run's training set.
        training_views: x [P, Dx] and pictures [P, H, W, 3] from that set, unless the world can
            show its true background or has no pictures.
        is_fresh: whether they were generated for this evaluation.
    """

    data: EpisodeSet
    episodes: int
    split: SplitSettings
    world: World | None
    mean_y: np.ndarray
    training_views: tuple[np.ndarray, np.ndarray] | None
    is_fresh: bool

    def describe(self) -> str:
        stored, length = self.data.manifest.count("test"), self.data.manifest.length
        which = "new episodes" if self.is_fresh else f"of {stored:,} held-out episodes"
        where = "" if self.is_fresh else f" from {self.data.folder}"
        return f"{self.episodes:,} {which} of {length} steps{where}, in regime {self.split.regime}"


def choose_episodes(
    runs: list[TrainedRun], settings: EvaluationSettings, scratch: Path
) -> tuple[EpisodeSet, SplitSettings]:
    """It needs no TensorFlow. Any episodes that have to be generated will go in `scratch`."""
    first = runs[0]
    regime = settings.regime or _common(runs, lambda run: run.split.regime, "regime", "--regime")
    split = SplitSettings(regime, settings.targets or first.split.targets)
    if not settings.data:
        _common(runs, _world_of, "world", "--data")
    is_fresh = is_built_in(first.source) and not settings.data
    if settings.jitter_share >= 0 and not is_fresh:
        raise UserError("--jitter_share is for new episodes of a built-in world, not stored ones.")
    data = (
        _fresh_episodes(first, split, settings, scratch / "test")
        if is_fresh
        else open_set(settings.data or first.data)
    )
    for run in runs:
        check_data(run.config, data)
    split.check_views(data.manifest.views, data.manifest.ragged)
    if not data.manifest.count("test"):
        raise UserError(f"The data in {data.folder} has no held-out episodes.")
    return data, split


def read_held_out(
    data: EpisodeSet, split: SplitSettings, first: TrainedRun, most: int, scratch: Path
) -> HeldOut:
    """At `most` so many episodes, or all if that is 0, and what the baselines learn from."""
    from data_pipelines.episodes import reader

    data.verify()
    source = data.manifest.source
    world = WorldSettings.pick(source).make() if is_built_in(source) else None
    training = _training_set(first, scratch / "train")
    mean_y = reader.mean_y(training, _EPISODES_IN_MEAN)
    views = (
        _first_views(training) if mean_y.ndim > 1 and not isinstance(world, SceneWorld) else None
    )
    stored, is_fresh = data.manifest.count("test"), isinstance(data, GeneratedSet)
    episodes = min(stored, most or stored)
    return HeldOut(data, episodes, split, world, mean_y, views, is_fresh)


def _first_views(data: EpisodeSet) -> tuple[np.ndarray, np.ndarray]:
    from data_pipelines.episodes import reader

    episodes = max(1, _BYTES_OF_TRAINING_VIEWS // data.manifest.episode_bytes)
    x, y, *_ = reader.sample_points(data, min(episodes, _EPISODES_IN_MEAN))
    return x, y


def _world_of(run: TrainedRun) -> str:
    if not is_built_in(run.source):
        return str(run.data)
    world = WorldSettings.pick(run.source)
    return " ".join([world.world, *(f"{name}={value}" for name, value in world.options.items())])


def _common(runs: list[TrainedRun], read: Callable[[TrainedRun], str], what: str, flag: str) -> str:
    first, *others = dict.fromkeys(map(read, runs))
    if others:
        raise UserError(f"The runs differ in {what}: {first}, and {others[0]}. Choose with {flag}.")
    return first


def _fresh_episodes(
    run: TrainedRun, split: SplitSettings, settings: EvaluationSettings, folder: Path
) -> GeneratedSet:
    """New test episodes of the run's world, which are longer than those it was trained on."""
    pictures = len(run.config.data_shapes["y"]) > 1
    count = settings.episodes or (_FRESH_PICTURE_EPISODES if pictures else _FRESH_VECTOR_EPISODES)
    world = dataclasses.replace(
        WorldSettings.pick(run.source),
        episodes=count,
        held_out=count,
        length=max(run.length, split.rule.horizon),
        seed=settings.seed,
    )
    if settings.jitter_share >= 0:
        if "jitter" not in world.options:
            raise UserError(f"jitter_share does not apply to the {world.world} world.")
        share = settings.jitter_share
        world = dataclasses.replace(world, jitter=share > 0, jitter_share=share or 1.0)
    return GeneratedSet(folder, world)


def _training_set(run: TrainedRun, folder: Path) -> EpisodeSet:
    """A built-in world's first episodes are made again, so that its data need not be at hand."""
    if not is_built_in(run.source):
        return open_set(run.data)
    world = WorldSettings.pick(run.source)
    count = min(world.counts["train"], _EPISODES_IN_MEAN)
    return GeneratedSet(folder, dataclasses.replace(world, episodes=count + 1, held_out=1))
