"""The runs that are being evaluated."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from data_pipelines.episodes.episode_set import read_manifest
from data_pipelines.episodes.regimes import SplitSettings
from data_pipelines.worlds import WORLDS, WorldSettings
from snp_tf.models.configs import Config
from snp_tf.process import Process
from snp_tf.saving.runs import TABLE_FILE, Run
from snp_tf.support.errors import UserError
from snp_tf.support.formats import blaming
from snp_tf.support.storage import Location


class Subject(NamedTuple):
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


def is_built_in(source: Mapping[str, Any]) -> bool:
    return source.get("world") in WORLDS


def load_subjects(folders: list[str]) -> list[Subject]:
    """Each is named by its folder, or by its path where two folders share a name."""
    paths = [Location(folder).resolve() for folder in folders]
    if len(set(map(str, paths))) < len(paths):
        raise UserError("--workdir names the same run twice.")
    names = [path.name for path in paths]
    return [
        _load(name if names.count(name) == 1 else folder, Run(folder))
        for name, folder in zip(names, folders, strict=True)
    ]


def _load(name: str, run: Run) -> Subject:
    if (run.folder / TABLE_FILE).exists():
        raise UserError(f"{run.folder} holds a model of a table. Its scores are in backtest.json.")
    (config, model), (_, training) = run.load_model(), run.read_settings()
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
    return Subject(name, config, model, run.step, split, data, source, length)
