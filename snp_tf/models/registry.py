"""The list of models, and the way from a model's name to its config."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from snp_tf.models.configs import Config
from snp_tf.models.control.config import ControlConfig
from snp_tf.models.kalman.config import KalmanConfig
from snp_tf.models.map.config import MapConfig
from snp_tf.models.objects.config import ObjectsConfig
from snp_tf.models.paper.config import PaperConfig
from snp_tf.models.parts.config import PartsConfig
from snp_tf.models.regression.config import RegressionConfig
from snp_tf.models.seasonal.config import SeasonalConfig
from snp_tf.support.errors import UserError

# One line for each model. A trainer's default is the first of those that it offers.
CONFIGS: list[type[Config]] = [
    PaperConfig,
    PartsConfig,
    MapConfig,
    ObjectsConfig,
    RegressionConfig,
    KalmanConfig,
    SeasonalConfig,
    ControlConfig,
]

# The fields whose `choices` say which config a set of values belongs to.
_SELECTORS = ("model", "design")


def offered(family: type[Config]) -> list[type[Config]]:
    """The registered subclasses of `family`."""
    return [config for config in CONFIGS if issubclass(config, family)]


def field_names(family: type[Config]) -> set[str]:
    """The fields that any model of `family` has."""
    return {field.name for config in offered(family) for field in dataclasses.fields(config)}


def choose(values: Mapping[str, Any], family: type[Config] = Config) -> type[Config]:
    """The config of `family` that answers to the `model`, and to any `design`, among `values`."""
    candidates = offered(family)
    for name in _SELECTORS:
        choices = {config: _choices(config, name) for config in candidates}
        if name in values and any(choices.values()):
            candidates = [config for config in candidates if values[name] in choices[config]]
            if not candidates:
                listed = ", ".join(dict.fromkeys(sum(choices.values(), ())))
                raise UserError(f"{name} must be one of {listed}, not {values[name]!r}.")
    return candidates[0]


def from_stored(values: Mapping[str, Any]) -> Config:
    """The inverse of `dataclasses.asdict` followed by JSON.

    Run folders of versions 1 and 2 also hold the fields of other models, which had no effect.
    """
    config = choose({"model": values["model"], **values})
    if unknown := sorted(set(values) - field_names(Config)):
        raise UserError(f"no model has the setting {unknown[0]!r}.")
    return config.pick({**config.when_not_stored, **{k: _frozen(v) for k, v in values.items()}})


def _choices(config: type[Config], name: str) -> tuple[str, ...]:
    rules = {field.name: field.metadata for field in dataclasses.fields(config)}
    return rules[name]["choices"] if name in rules else ()


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
