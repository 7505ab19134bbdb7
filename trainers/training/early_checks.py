"""The mistakes in a trainer's flags that show without the run or its data, and so at once.

This module does not import TensorFlow. `plans` checks again, with the stored settings and the data.
"""

import dataclasses
import os
from collections.abc import Set
from typing import Any

from data_pipelines.episodes.regimes import SplitSettings
from data_pipelines.worlds import WorldSettings
from snp_cli.flags import FROM_FILES
from snp_tf.models import registry
from snp_tf.models.configs import Config
from snp_tf.support.errors import UserError
from snp_tf.support.storage import Location
from trainers.training.settings import Placement, TrainingSettings


def check_flags(family: type[Config], defaults: dict[str, Any], given: dict[str, Any]) -> None:
    values = defaults | given
    placement, settings = Placement.pick(values), TrainingSettings.pick(values)
    split, config_type = SplitSettings.pick(values), registry.choose(values, family)
    folder = Location(placement.workdir)
    if not folder.is_local or os.path.exists(folder / "config.json"):
        return
    settings.part_size(placement.replicas or 1)
    if settings.start_from:
        return
    fields = {field.name for field in dataclasses.fields(config_type)}
    selector = "design" if "design" in fields else "model"
    title = f"--{selector}={values.get(selector, getattr(config_type, selector))}"
    refuse_unused_flags(fields, title, family, given)
    if not settings.data:
        world = WorldSettings.pick(values)
        if "regime" in values:
            split.check_views(world.views)


def refuse_unused_flags(
    used: Set[str], title: str, family: type[Config], given: dict[str, Any]
) -> None:
    """A preset may hold flags of another model, so that `--design` or `--model` can override it.

    Switching off a feature that the model lacks asks for nothing more, and is allowed too.
    """
    unused = registry.field_names(family) - used - set(given.get(FROM_FILES, ()))
    for name, value in given.items():
        if name in unused and value is not False:
            raise UserError(f"--{name} has no effect with {title}. Leave it out.")
