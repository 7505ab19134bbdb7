"""The trained runs that are being evaluated. Only their models need TensorFlow."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from data_pipelines.episodes.episode_set import read_manifest
from data_pipelines.episodes.regimes import SplitSettings
from data_pipelines.worlds import WORLDS, WorldSettings
from snp_tf.models.configs import Config
from snp_tf.saving.runs import TABLE_FILE, Run
from snp_tf.support.errors import UserError
from snp_tf.support.formats import blaming
from snp_tf.support.storage import Location

if TYPE_CHECKING:
    from snp_tf.process import Process


@dataclasses.dataclass(frozen=True)
class TrainedRun:
    """A trained model, and how it was trained.

    Attributes:
        data: the folder of its training episodes, which may be gone.
        source, length: the flags that made those episodes, and their steps.
    """

    name: str
    config: Config
    stored: Run
    split: SplitSettings
    data: Location
    source: dict[str, Any]
    length: int

    @functools.cached_property
    def model(self) -> Process:
        self.stored.load_weights(model := self.config.build())
        return model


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
    config, training = run.read_settings()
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
    return TrainedRun(name, config, run, split, data, source, length)
