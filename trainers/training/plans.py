"""What a run is to train, and on what: its flags, over its stored settings, over the defaults.

Planning does not import TensorFlow, so that a mistake in a flag is named at once.
"""

import dataclasses
import os
import zlib
from typing import Any, NamedTuple

from data_pipelines.episodes.episode_set import EpisodeSet, open_set
from data_pipelines.episodes.generation import GeneratedSet
from data_pipelines.episodes.regimes import SplitSettings, usual_regime
from data_pipelines.worlds import WorldSettings
from snp_cli.flags import FROM_FILES
from snp_tf.models import registry
from snp_tf.models.configs import Config
from snp_tf.saving.runs import METRICS_FILE, Run
from snp_tf.support.errors import UserError
from snp_tf.support.formats import blaming
from snp_tf.support.settings import describe_changes
from snp_tf.support.storage import Location
from trainers.presets import RENAMED_PRESETS
from trainers.training.settings import OF_THE_ELBO, TrainingSettings


class Plan(NamedTuple):
    """With `changes_held_out`, held-out errors cannot be compared with the run's earlier ones."""

    config: Config
    settings: TrainingSettings
    split: SplitSettings
    data: EpisodeSet
    changes_held_out: bool

    @property
    def remembered(self) -> dict[str, Any]:
        """The `training` entry of config.json."""
        manifest = self.data.manifest
        world = {} if self.settings.data else manifest.source
        return (
            dataclasses.asdict(self.settings)
            | dataclasses.asdict(self.split)
            | {name: value for name, value in world.items() if not hasattr(self.config, name)}
            | {"trained_on": manifest.origin}
        )

    @property
    def fingerprint(self) -> int:
        """The same on machines that would train alike, wherever they keep their files."""
        settings = dataclasses.replace(self.settings, data="", start_from="")
        return zlib.crc32(repr([self.config, settings, self.split, self.data.manifest]).encode())


def make_plan(run: Run, family: type[Config], given: dict, defaults: dict) -> Plan:
    """Plans a run of one of the registered models of `family`, and writes nothing.

    The data's shards are not verified.
    """
    # A run may be resumed from another folder, or with the package installed elsewhere.
    paths = {name: Location(given[name]) for name in ("data", "start_from") if given.get(name)}
    if Run.is_pretrained(given.get("start_from", "")):
        del paths["start_from"]
    given = given | {name: str(path.resolve()) for name, path in paths.items()}
    stored = _stored(run, family, given)
    values = defaults | stored | given
    settings = TrainingSettings.pick(values)
    source = source_config(family, values) if not stored else None
    inherited = vars(source) if source else {}
    if settings.data:
        data = open_set(settings.data)
    else:
        # Shards are made during training, which needs the other cores more.
        threads = max(1, (os.cpu_count() or 1) // 2)
        data = GeneratedSet(run.folder / "data", WorldSettings.pick(inherited | values), threads)
    manifest = data.manifest
    stated = manifest.model
    if source:
        inherited = source.handed_on(manifest.item_shapes)
        # Weights that are kept must go on reading the data in their own scales.
        stated = {n: v for n, v in stated.items() if n in source.rig or n not in inherited}
    split = SplitSettings.pick({"regime": usual_regime(manifest)} | values)
    config_type = registry.choose(inherited | values, family)
    sizes = config_type.sizes_for(manifest.item_shapes, manifest.length)
    # The paper's regression tasks are learned and scored in the paper's units.
    usual = {"standardise": manifest.source.get("world") != "gp"}
    config = config_type.pick(usual | inherited | sizes | stated | values)
    _refuse_unused_flags(config, family, given)
    if not settings.data and (changes := _size_changes(config, data)):
        raise UserError(
            f"Give --data. These flags are not for the built-in world {manifest.source['world']}, "
            f"which has {changes}."
        )
    check_data(config, data)
    if getattr(config, "reward_size", "") and not manifest.has_outcomes:
        raise UserError(f"The model predicts rewards, and the data in {data.folder} has none.")
    if not manifest.count("train"):
        raise UserError(f"The data in {data.folder} has no training episodes.")
    split.check_views(manifest.views, manifest.ragged)
    if config.has_own_loss and not settings.elbo:
        _refuse_flags_of_the_elbo(config, given)
    held_out = {"regime": split.regime, "trained_on": manifest.origin}
    return Plan(config, settings, split, data, bool(describe_changes(held_out, stored)))


def _refuse_flags_of_the_elbo(config: Config, given: dict[str, Any]) -> None:
    for name in OF_THE_ELBO:
        if name in given and name not in given.get(FROM_FILES, ()):
            raise UserError(
                f"--{name} has no effect with {config.title}, which trains on a loss of its own. "
                "Leave it out, or add --elbo."
            )


def _refuse_unused_flags(config: Config, family: type[Config], given: dict[str, Any]) -> None:
    """A preset may hold flags of another model, so that `--design` or `--model` can override it.

    Switching off a feature that the model lacks asks for nothing more, and is allowed too.
    """
    unused = registry.field_names(family) - config.used_fields - set(given.get(FROM_FILES, ()))
    for name, value in given.items():
        if name in unused and value is not False:
            raise UserError(f"--{name} has no effect with {config.title}. Leave it out.")


def source_config(family: type[Config], values: dict[str, Any]) -> Config | None:
    """The config of the model that `values` say to start from, if there is one."""
    if not values.get("start_from"):
        return None
    source = Run.named(values["start_from"])
    config, _ = settings_of(source, family)
    if change := _design_change(config, values):
        presets = RENAMED_PRESETS.get(vars(config)["design"])
        raise UserError(
            f"The weights in {source.folder} do not fit this model: they have {change}. Use a "
            f"--preset of their design{f', such as {presets}' if presets else ''}."
        )
    return config


def check_data(config: Config, data: EpisodeSet) -> None:
    """Refuses episodes that the model cannot read."""
    if changes := _size_changes(config, data):
        raise UserError(f"The data in {data.folder} does not fit the model: it has {changes}.")
    config.check_conventions(data.manifest.model)


def _size_changes(config: Config, data: EpisodeSet) -> str:
    both = data.manifest.item_shapes, config.data_shapes
    return describe_changes(*(config.sizes_for(shapes, data.manifest.length) for shapes in both))


def _design_change(config: Config, values: dict[str, Any]) -> str:
    return describe_changes({n: v for n, v in vars(config).items() if n == "design"}, values)


def _stored(run: Run, family: type[Config], given: dict[str, Any]) -> dict[str, Any]:
    """The settings that the run remembers, unless `given` contradicts one that must stay."""
    if not run.settings_path.exists():
        if {"best", "checkpoints", METRICS_FILE} & set(run.folder.names()):
            raise UserError(f"{run.folder} holds results but no config.json. Choose a new folder.")
        return {}
    config, training = settings_of(run, family)
    with blaming(run.settings_path):
        settings, _ = TrainingSettings.pick(training), SplitSettings.pick(training)
        if not settings.data:
            WorldSettings.pick(training | vars(config))
    if changes := _design_change(config, given) or describe_changes(vars(config), given):
        in_files = {name: given[name] for name in given.get(FROM_FILES, ())}
        by_file = describe_changes(vars(config), in_files)
        raise UserError(
            f"{run.folder} holds a different model, with {changes}. Choose a new --workdir, or "
            f"resume without {'the preset or flag file' if by_file else 'those flags'}."
        )
    fixed = {"optimizer": settings.optimizer, "start_from": settings.start_from}
    if run.checkpoints.any_saved() and (changes := describe_changes(fixed, given)):
        raise UserError(f"{run.folder} holds the state of {changes}. Choose a new --workdir.")
    return training | vars(config)


def settings_of[C: Config](run: Run, family: type[C]) -> tuple[C, dict[str, Any]]:
    """`run.read_settings()`, unless its model is not of `family`."""
    config, training = run.read_settings()
    if not isinstance(config, family):
        raise UserError(f"{run.folder} holds a {config.model} model, which another command made.")
    return config, training
