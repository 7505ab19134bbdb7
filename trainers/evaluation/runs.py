"""The trained runs that are being evaluated, and samples of their priors."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from data_pipelines.episodes.episode_set import read_manifest
from data_pipelines.episodes.regimes import SplitSettings
from data_pipelines.scripts import ScriptedContext
from data_pipelines.worlds import WORLDS, WorldSettings
from snp_tf.episode import Sets
from snp_tf.models.configs import Config
from snp_tf.ops.shapes import repeat_rows
from snp_tf.process import Process
from snp_tf.rollout import rollout
from snp_tf.saving.runs import TABLE_FILE, Run
from snp_tf.support.errors import UserError
from snp_tf.support.formats import blaming
from snp_tf.support.storage import Location


class TrainedRun(NamedTuple):
    """A trained model, and how it was trained.

    Attributes:
        data: the folder of its training episodes, which may be gone.
        source, length: the flags that made those episodes, and their steps.
    """

    name: str
    config: Config
    model: Process
    step: int
    split: SplitSettings
    data: Location
    source: dict[str, Any]
    length: int


class PriorSampler:
    """Draws several rollouts of one scripted scene from a model's prior."""

    def __init__(self, model: Process, samples: int) -> None:
        self._model, self._samples = model, samples

    def __call__(
        self,
        context: ScriptedContext,
        action: np.ndarray,
        query_x: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """The means at `query_x` [T, M, Dx], as [samples, T, M, ...]."""
        inputs = tf.nest.map_structure(
            lambda array: repeat_rows(tf.constant(array[None]), self._samples),
            (Sets(*context), action, query_x),
        )
        seed = tf.constant(rng.integers(2**31, size=(self._samples, 2)), tf.int32)
        _, y, _ = inputs[0]
        shapes = query_x.shape[-1], tuple(y.shape[3:]), y.dtype, action.shape[-1]
        return _traced_rollout(self._model, *shapes)(*inputs, seed).mean.numpy()


@functools.lru_cache(maxsize=8)
def _traced_rollout(model: Process, x: int, y: tuple, y_type: tf.DType, action: int) -> Any:
    """For any numbers of rows, steps and points, so that all the figures share one trace."""
    places, counts = tf.TensorSpec([None, None, None, x]), tf.TensorSpec([None, None], tf.int32)
    context = Sets(places, tf.TensorSpec([None, None, None, *y], y_type), counts)
    actions, seed = tf.TensorSpec([None, None, action]), tf.TensorSpec([None, 2], tf.int32)
    function = tf.function(functools.partial(rollout, model), autograph=False)
    return function.get_concrete_function(context, actions, places, seed)


def is_built_in(source: Mapping[str, Any]) -> bool:
    return source.get("world") in WORLDS


def load_runs(folders: list[str]) -> list[TrainedRun]:
    """Each is named by its folder, or by its path where two folders share a name."""
    paths = [Location(folder).resolve() for folder in folders]
    if len(set(map(str, paths))) < len(paths):
        raise UserError("--workdir names the same run twice.")
    names = [path.name for path in paths]
    return [
        _load(name if names.count(name) == 1 else folder, Run(folder))
        for name, folder in zip(names, folders, strict=True)
    ]


def _load(name: str, run: Run) -> TrainedRun:
    if (run.folder / TABLE_FILE).exists():
        raise UserError(f"{run.folder} holds a model of a table. Its scores are in backtest.json.")
    (config, model), (_, training) = run.load_model(), run.read_settings()
    if "env" in training:
        raise UserError(f"{run.folder} holds a controller. Score it with trainers.control.")
    with blaming(run.settings_path):
        data, split = (
            Location(training["data"] or run.folder / "data"),
            SplitSettings.pick(training),
        )
    # Run folders of release 0.1 leave this to their data.
    trained_on = training.get("trained_on") or read_manifest(data).origin
    with blaming(run.settings_path):
        source, length = dict(trained_on["source"]), int(trained_on["length"])
        if is_built_in(source):
            WorldSettings.pick(source)
    return TrainedRun(name, config, model, run.step, split, data, source, length)
